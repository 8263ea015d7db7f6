"""The ordered chain of interceptors."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, get_args

from bos.core.contexts import Stage, TurnContext
from bos.core.errors import ExtensionError, did_you_mean
from bos.core.extensions.registry import Registry, blaming, resolved
from bos.core.validation import Location, key_path


class Link(NamedTuple):
    label: str
    intercept: Callable[..., Any]
    stages: Collection[str] = get_args(Stage)

    @classmethod
    def of(cls, label: str, interceptor: Any) -> "Link":
        stages = getattr(interceptor, "stages", get_args(Stage))
        for stage in set(stages) - set(get_args(Stage)):
            raise ExtensionError(f"{label}: there is no stage {stage!r}.{did_you_mean(stage, get_args(Stage))}")
        try:
            inspect.signature(interceptor.intercept).bind("stage", "context")
        except TypeError:
            raise ExtensionError(f"{label}: write its method as intercept(self, stage, context).") from None
        return cls(label, interceptor.intercept, stages)


class Chain(list[Link]):
    """Any failure stops the turn: a guard fails shut."""

    def has(self, stage: Stage) -> bool:
        return any(stage in link.stages for link in self)

    async def run(self, stage: Stage, context: TurnContext) -> None:
        for label, intercept, stages in self:
            if stage in stages:
                with blaming(f"{label}, at {stage},"):
                    await resolved(intercept(stage, context))


def configured_interceptors(harness: Mapping[str, Any]) -> Iterator[tuple[Location, str, dict[str, Any]]]:
    """Each entry of `[harness] interceptors`: where it is, its name, and its own settings."""
    for position, entry in enumerate(harness.get("interceptors", ())):
        table = {"name": entry} if isinstance(entry, str) else dict(entry)
        if name := table.pop("name", None):
            yield ("harness", "interceptors", position), name, table


async def build_chain(registry: Registry, harness: Mapping[str, Any]) -> Chain:
    chain = Chain()
    for location, name, table in configured_interceptors(harness):
        extension = registry.get("ep_turn_interceptor", name)
        settings = await registry.expander.in_settings(
            registry.settings(extension, table, location), key_path(location)
        )
        declaration, signature, configured = await registry.bound(extension)
        if (own := list(signature.parameters)[:2])[:1] == ["stage"]:  # the function is itself the interceptor
            registry.require_settings(extension, [*own, *settings])
            chain.append(Link(str(extension), functools.partial(declaration.target, **{**configured, **settings})))
        else:
            chain.append(Link.of(str(extension), await registry.invoke(extension.point, name, **settings)))
    return chain
