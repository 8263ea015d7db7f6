"""The extensions of an app, as plain data."""

import inspect
import re
from typing import Any

from bos.core import ConfigError, Extension, did_you_mean
from bos.core.extensions.modules import ModuleState
from bos.core.extensions.points import HOOK, POINT
from bos.core.extensions.registry import Registry
from bos.core.extensions.settings import settings_of
from bos.core.extensions.signatures import signature_of
from bos.core.secrets import Secrets
from bos.sdk.examined import ExaminedApp


def list_extensions(registry: Registry) -> list[dict[str, Any]]:
    """A row for each extension, and one for each module that is disabled, broken or registers nothing."""
    everything = registry.everything()
    rows = [_row(registry, each) for each in everything if each.point != POINT]
    declaring = {each.module for each in everything}
    origins = {each.origin for each in everything}
    for state in registry.modules:
        if (
            state.error
            or state.disabled
            or not (state.module.import_name in declaring or state.module.origin in origins)
        ):
            rows.append(_module_row(state))
    return sorted(rows, key=lambda row: (row["point"] is None, row["point"] or "", row["name"].lower(), row["origin"]))


def _row(registry: Registry, extension: Extension) -> dict[str, Any]:
    point, name = extension.point, extension.name
    winner = extension if point == HOOK else registry.extensions(point).get(name)
    if not registry.knows(point, name):  # a plugin's tool
        winner = extension
    rivals = (
        [] if point == HOOK else [e for e in registry.candidates.get((point, name), {}).values() if e is not winner]
    )
    state, note = "active", extension.why_unusable()
    if extension in registry.disabled:
        state, note = "disabled", None
    elif winner is None:
        state, note = "clash", registry.why_missing(point, name)
    elif winner is not extension:
        state, note = "overridden", None
    elif note:
        state = "needs install"
    return {
        "point": point,
        "name": name,
        "origin": str(extension.origin),
        "state": state,
        "import_ms": round(extension.import_seconds * 1000, 1),
        "overrides": [str(each.origin) for each in rivals] if winner is extension else [],
        "description": extension.description,
        "note": note,
    }


def _module_row(state: ModuleState) -> dict[str, Any]:
    return {
        "point": None,
        "name": state.module.name.removeprefix(".") or state.module.origin.short_name,
        "origin": str(state.module.origin),
        "state": "disabled" if state.disabled else "failed" if state.error else "registers nothing",
        "import_ms": round(state.import_seconds * 1000, 1),
        "overrides": [],
        "description": "",
        "note": state.error,
    }


async def show_extension(app: ExaminedApp, name: str, point: str | None) -> list[dict[str, Any]]:
    """Every extension of that name, in any letter case. This imports them."""
    registry, secrets = app.registry, app.services.secrets
    known = registry.everything()
    if not any(each.name.lower() == name.lower() for each in known):  # it may be a plugin's tool
        with app.noting_faults():
            await app.open_store()
            known += [tool.extension for tool in (await app.agent().prepare())[1].tools.values()]
    known = [each for each in known if each.point != POINT and point in (None, each.point, each.point[3:])]
    found = [each for each in known if each.name == name] or [
        each for each in known if each.name.lower() == name.lower()
    ]
    if not found:
        hint = did_you_mean(name, (each.name for each in known), list_choices=False)
        where = f" at {point}" if point else ""
        raise ConfigError(f"There is no extension {name!r}{where}.{hint} See `boscli ext list`.")
    shown = [{**_row(registry, each), **_details(registry, secrets, each), "binding": None} for each in found]
    for each in shown:
        if each["point"] == "ep_plugin" and each["state"] == "active":
            with app.noting_faults():
                each["binding"] = secrets.masked((await registry.invoke("ep_plugin", each["name"])).default_config())
    return shown


def _details(registry: Registry, secrets: Secrets, extension: Extension) -> dict[str, Any]:
    declaration = extension.load()
    parameters = signature_of(declaration.target).parameters
    arguments = extension.metadata.get("parameters")
    configured = registry.table_of(extension)
    settings = []
    for name, parameter in settings_of(declaration).items() if extension.point != HOOK else ():
        if name not in (arguments or {}).get("properties", ()) or name in configured:
            default = declaration.defaults.get(name, None if parameter.required else parameter.default)
            per_call = extension.point == "ep_provider" and name == "model"
            settings.append(
                {
                    "name": name,
                    "type": _type_name(parameter.annotation),
                    "required": parameter.required and name not in declaration.defaults and not per_call,
                    "default": secrets.masked(default, name),
                    "value": secrets.masked(configured.get(name), name),
                }
            )
    signature = ", ".join(f"{name}: {_type_name(parameter.annotation)}" for name, parameter in parameters.items())
    return {
        "signature": f"{extension.name}({signature})",
        "arguments": arguments,
        "settings": settings,
    }


def _type_name(annotation: Any) -> str:
    while hasattr(annotation, "__metadata__"):
        annotation = annotation.__origin__
    name = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(\w+\.)+(?=[A-Z])", "", name)
