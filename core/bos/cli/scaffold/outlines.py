"""Which templates a new extension is made from, and what they need to know of its point."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from bos.cli.scaffold.rendering import render
from bos.core import ConfigError, ExtensionPoint, did_you_mean
from bos.core.extensions.modules import Rank
from bos.core.extensions.points import HOOK, POINT
from bos.core.extensions.registry import Registry
from bos.core.services import DEFAULT_SERVICES

KINDS = ("tool", "provider", "agent", "plugin", "turn_interceptor", "channel", *DEFAULT_SERVICES)
# A table of the config is of no use until something reads it, so two hooks share a template.
HOOKS = {
    "bos_turn_event": "bos_turn_event",
    "bos_run_event": "bos_run_event",
    "bos_gateway_routes": "bos_gateway_routes",
    "bos_gateway_tasks": "bos_gateway_tasks",
    "bos_watched_paths": "bos_watched_paths",
    "bos_config_sections": "bos_config_sections",
    "bos_register_extensions": "bos_config_sections",
    "bos_doctor_checks": "bos_doctor_checks",
    "bos_approval": "bos_approval",
    "bos_price": "bos_price",
    "bos_chat_deleted": "bos_chat_deleted",
}


class Outline(NamedTuple):
    code: str
    test: str
    usage: str
    values: Mapping[str, str] = {}


def full_name(point: str, name: str) -> str:
    """Of a point or a hook, however the user shortened it."""
    word = point.replace("-", "_")
    kind = "turn_interceptor" if word == "interceptor" else word.removeprefix("ep_")
    if kind in KINDS:
        return f"ep_{kind}"
    if word == HOOK:
        return name if name in HOOKS else "bos_turn_event"
    if word in HOOKS or re.fullmatch(r"pep_\w+", word, re.ASCII):
        return word
    if word in ("command", "commands"):
        raise ConfigError(
            "A command is no extension. Name a click command in a package's `boscli.commands` entry point."
        )
    choices = [*KINDS, HOOK, *HOOKS]
    hint = did_you_mean(kind, choices, list_choices=False) or f" Choose from: {', '.join(choices)}, or pep_<name>."
    raise ConfigError(f"There is no extension point {point!r}.{hint}")


def outline(point: str, registry: Registry, folder: Path) -> Outline:
    """For a file that goes into `folder`."""
    if point in registry.extensions(POINT) and point.startswith("pep_"):
        return _of_plugins_point(point, registry, folder)
    if point.startswith("pep_"):
        others = [each for each in registry.names(POINT) if each.startswith("pep_")]
        hint = did_you_mean(point, others, list_choices=False)
        return Outline("new_point", "new_point", "new_point", {"hint": hint})
    kind = HOOKS.get(point) or point.removeprefix("ep_")
    return Outline(kind, kind, "service" if kind in DEFAULT_SERVICES.keys() - {"job_runner"} else kind, {"kind": kind})


def _of_plugins_point(name: str, registry: Registry, folder: Path) -> Outline:
    extension = registry.get(POINT, name)
    declaration = extension.load()
    point: ExtensionPoint = declaration.target
    source = declaration.module
    variable = next((key for key, value in vars(sys.modules[source]).items() if value is point), None)
    if extension.origin.rank == Rank.WORKSPACE:
        source = f".{source.partition('.')[2]}"
        if folder not in Path(extension.origin.name).parents:
            variable = None
    if variable is None or not all(part.isidentifier() for part in source.lstrip(".").split(".")):
        raise ConfigError(
            f"A file in {folder} cannot import {name} from {extension.origin}. Declare the point at the top level of "
            "a module that it can import."
        )
    values = {
        "source": source,
        "variable": variable,
        "origin": str(extension.origin),
        "supplied": f" ({', '.join(sorted(point.supplied))})" if point.supplied else "",
        "methods": "".join(render("extensions/point_method.py", method=each) for each in point.methods).rstrip(),
    }
    return Outline("point_class" if point.methods else "point_function", "point", "point", values)
