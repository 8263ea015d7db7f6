"""The parts of a configuration that only the loaded extensions can judge."""

from collections.abc import Mapping
from typing import Annotated, Any

from bos.config.checking import CORE_SECTIONS, REMOVED_KEYS, Checker
from bos.config.workspace import DATA_DIRECTORY
from bos.core.about import About
from bos.core.agent.equipment import warn_of_ignored_table
from bos.core.agent.interceptors import configured_interceptors
from bos.core.cache import digest
from bos.core.errors import did_you_mean
from bos.core.extensions.modules import Rank
from bos.core.extensions.points import HOOK, POINT
from bos.core.extensions.registry import Registry
from bos.core.services import DEFAULT_SERVICES
from bos.core.sources import anchored
from bos.core.validation import unknown_key, validate


def check_harness(harness: Mapping[str, Any], registry: Registry, checker: Checker) -> None:
    for kind in DEFAULT_SERVICES:
        # A default that nothing replaced is checked when it is first used, as most runs need only the store.
        name = harness.get(kind)
        if name and name not in registry.extensions(f"ep_{kind}"):
            checker.add(("harness", kind), registry.why_missing(f"ep_{kind}", name))
    for location, name, table in configured_interceptors(harness):
        if extension := registry.extensions("ep_turn_interceptor").get(name):
            with checker.collecting():
                registry.settings(extension, table, location)
        else:
            checker.add(location, registry.why_missing("ep_turn_interceptor", name))


def check_exts(registry: Registry, checker: Checker) -> None:
    points = registry.extensions(POINT)
    for point, tables in registry.tables.items():
        if point not in points:
            source, hint = registry.sources.layer_of(f"exts.{point}").source, did_you_mean(point, points)
            registry.warn(f"{source}: exts.{point} is ignored: there is no such extension point.{hint}")
            continue
        for name in tables:
            if extension := registry.extensions(point).get(name):
                with checker.collecting():
                    registry.configured(extension)
            elif not (point == "ep_tool" and registry.extensions("ep_plugin")):  # a plugin may still add the tool
                warn_of_ignored_table(registry, point, name, registry.extensions(point))


def section_types(registry: Registry) -> dict[str, Any]:
    hook = registry.hook("bos_config_sections")
    declared = {name: annotation for result in (hook() if hook else ()) for name, annotation in result.items()}
    return {**declared, DATA_DIRECTORY: Annotated[str, About("Where chats and other state go, in place of `.bos`.")]}


def check_sections(config: Mapping[str, Any], registry: Registry, checker: Checker) -> dict[str, Any]:
    """The values of the tables that extensions declare. Any other table is a mistake."""
    extra = {key: value for key, value in config.items() if key not in CORE_SECTIONS}
    verdict = digest(registry.stamp, [each.name for each in registry.disabled], extra)
    if not extra or verdict in registry.verdicts:
        return _by_dotted_name(extra)
    types, problems_before = section_types(registry), len(checker.problems)
    declared = [tuple(name.split(".")) for name in (*types, *CORE_SECTIONS)]
    values: dict[str, Any] = {}

    def visit(table: Mapping[str, Any], prefix: tuple[str, ...]) -> None:
        known = [path[len(prefix)] for path in declared if path[: len(prefix)] == prefix]
        for key, value in table.items():
            location = (*prefix, key)
            if (name := ".".join(location)) in types:
                values[name], mistakes = validate(types[name], value)
                for at, message in mistakes:
                    checker.add((*location, *at), message)
            elif key not in known:
                checker.add(location, REMOVED_KEYS.get(location) or unknown_key(location, known).message)
            elif isinstance(value, dict):
                visit(value, location)
            else:
                checker.add(location, "should be a table.")

    visit(extra, ())
    as_written = _by_dotted_name(extra)
    # The stamp covers indexed modules only, and a value that pydantic converted must be converted again.
    implementers = registry.candidates.get((HOOK, "bos_config_sections"), {}).values()
    unchanged = all(_spelled(value) == _spelled(as_written[name]) for name, value in values.items())
    if (
        len(checker.problems) == problems_before
        and unchanged
        and all(each.origin.rank < Rank.PROGRAM for each in implementers)
    ):
        registry.verdicts.add(verdict)
    return as_written | {name: anchored(value, name, registry.sources) for name, value in values.items()}


def _spelled(value: Any) -> Any:
    """Equal for values of the same types, whatever the order of their keys, which pydantic changes."""
    if type(value) is dict:
        return {key: _spelled(item) for key, item in value.items()}
    return [_spelled(item) for item in value] if type(value) is list else repr(value)


def _by_dotted_name(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values = {f"{prefix}{key}": value for key, value in table.items()}
    for name, value in list(values.items()):
        if isinstance(value, dict):
            values |= _by_dotted_name(value, f"{name}.")
    return values
