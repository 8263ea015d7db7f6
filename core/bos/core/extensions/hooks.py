"""Hooks: every implementation is called, through pluggy."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from bos.core.errors import ExtensionError, Finding, did_you_mean
from bos.core.extensions.points import HOOK, Declaration, Target, declare

if TYPE_CHECKING:
    from bos.core.agent.spec import AgentSpec
    from bos.core.approval import ApprovalRequest
    from bos.core.contexts import TurnContext
    from bos.core.events import TurnEvent
    from bos.core.llm import Usage
    from bos.core.services import Services

_spec = pluggy.HookspecMarker("bos")
_impl = pluggy.HookimplMarker("bos")


class HookSpecs:
    """An implementation may leave out the parameters that it does not need."""

    @_spec
    def bos_config_sections(self) -> Mapping[str, Any] | None:
        """Declare tables of the config file: dotted name to a type that pydantic can check."""

    @_spec
    def bos_register_extensions(self, services: Services) -> None:
        """Register extensions computed from the config, with the usual decorators. They belong to this app alone."""

    @_spec
    def bos_turn_event(self, event: TurnEvent) -> None:
        """Observe every event of every turn. It runs on the turn's path, so it must not block."""

    @_spec
    def bos_run_event(self, event: TurnEvent, turn: TurnContext) -> None:
        """Observe only the `turn_start` of each turn, and its `turn_end` or `error`. It must not block."""

    @_spec
    def bos_gateway_routes(self, services: Services) -> Iterable[Any] | None:
        """Return or yield `bos.gateway.Endpoint`s. The gateway checks the key before it calls them."""

    @_spec
    def bos_gateway_tasks(self, runtime: Any) -> Iterable[Callable[[], Awaitable[object]]] | None:
        """Return or yield async functions to run while the gateway is up. `runtime` is a `bos.gateway.Runtime`."""

    @_spec
    def bos_watched_paths(self, services: Services) -> Iterable[Path] | None:
        """Return or yield the files and folders whose edits make `boscli gateway start --reload` reload."""

    @_spec
    def bos_approval(self, request: ApprovalRequest) -> bool | None:
        """Decide before the user is asked: True allows, False forbids and wins, and None leaves it to others."""

    @_spec
    def bos_price(self, model: str, usage: Usage) -> float | None:
        """The cost of one request in US dollars, if known. The answer of the highest rank counts."""

    @_spec
    def bos_chat_deleted(self, services: Services, chat_id: str) -> None:
        """Remove what is kept about a chat outside its store."""

    @_spec
    def bos_doctor_checks(self, services: Services, agents: Sequence[AgentSpec]) -> Iterable[Finding] | None:
        """Return or yield what is wrong, for `boscli doctor`. Each agent's `model` is the one that it would use."""


def hookimpl(function: Target) -> Target:
    """Register a module-level function as an implementation of the hook that it is named after."""
    name = function.__name__
    if inspect.iscoroutinefunction(function):
        raise ExtensionError(f"Hook {name} is called synchronously. Remove `async`.")
    known = [each for each in vars(HookSpecs) if each.startswith("bos_")]
    if name not in known:
        raise ExtensionError(f"There is no hook {name}.{did_you_mean(name, known)}")
    trial = pluggy.PluginManager("bos")
    trial.add_hookspecs(type("Spec", (), {name: vars(HookSpecs)[name]}))  # reading every spec for each hook is slow
    try:
        register(trial, function, function.__module__)
    except pluggy.PluginValidationError:
        allowed = ", ".join(getattr(trial.hook, name).spec.argnames)
        raise ExtensionError(f"Hook {name} has a parameter that it is not given. Write {name}({allowed}).") from None
    declare(Declaration(HOOK, name, function))
    return function


def new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("bos")
    manager.add_hookspecs(HookSpecs)
    return manager


def register(manager: pluggy.PluginManager, function: Callable[..., Any], module: str) -> None:
    plugin = ModuleType(f"{module}:{function.__name__}")
    setattr(plugin, function.__name__, _impl(function))
    manager.register(plugin)
