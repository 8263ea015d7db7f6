"""What the shell offers for arguments. It never asks a question, imports a plugin or fails."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

if TYPE_CHECKING:
    from bos.sdk.examined import ExaminedApp

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def presets_or_files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from bos.config.workspace import presets

    return _starting(typed, presets()) or files(context, parameter, typed)


def _starting(typed: str, words: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(word) for word in sorted(set(words)) if word.lower().startswith(typed.lower())]


def _from_app(words: "Callable[[ExaminedApp], Iterable[str]]") -> Completer:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        from bos.cli.examining import examine
        from bos.cli.workspaces import current_workspace
        from bos.core import BosError

        async def look(app: "ExaminedApp") -> list[str]:
            return list(words(app))

        with contextlib.suppress(BosError), context.scope(cleanup=False):
            workspace = current_workspace(or_default_preset=True, may_ask=False)
            return _starting(typed, examine(workspace, look, may_import=False)[0])
        return []

    return complete


def _extension_names(app: "ExaminedApp") -> list[str]:
    return [
        *(name for point, name in app.registry.candidates if point != "point"),
        *(e.name for e in app.registry.disabled),
    ]


def _model_names(app: "ExaminedApp") -> list[str]:
    catalog = app.services.llm.catalog
    prefixes = (f"{name}/" for name in (*app.registry.names("ep_provider"), *catalog.profiles))
    return [*prefixes, *catalog.aliases, *catalog.limits]


agents = _from_app(lambda app: app.agent_names)
models = _from_app(_model_names)
points = _from_app(
    lambda app: [*(each for name in app.registry.names("point") for each in (name, name.removeprefix("ep_"))), "hook"]
)
extensions = _from_app(_extension_names)
packages = _from_app(lambda app: (each.module.origin.name for each in app.registry.modules if each.module.entry_point))
switchable = _from_app(
    lambda app: [*_extension_names(app), *(e.module.origin.short_name for e in app.registry.modules)]
)
