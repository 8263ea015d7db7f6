"""The JSON Schema of a config file, with the tables that an app's extensions add."""

import inspect
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any

import pydantic
import pydantic_core

from bos.config.agent_files import DEFAULT_AGENT_DIRS
from bos.config.references import section_types
from bos.config.runtime import ACTOR_DEFAULTS, GATEWAY_DEFAULTS, MENTION_PREFIX
from bos.config.schema import Config
from bos.core import AgentSpec, BosError, Extension
from bos.core.extensions.discovery import DEFAULT_ENTRIES
from bos.core.extensions.points import POINT
from bos.core.extensions.registry import Registry
from bos.core.extensions.settings import settings_of
from bos.core.extensions.signatures import signature_of
from bos.core.services import DEFAULT_SERVICES

Schema = dict[str, Any]
FROM_MODEL = "x-from-model"
"""Marks a tool's parameter that the model fills in, and for which `[exts]` gives only a default."""


def config_schema(registry: Registry, *, with_exts: bool = True) -> Schema:
    """`with_exts` imports every extension."""
    root = core_schema()
    for name, annotation in sorted(section_types(registry).items()):
        *parents, last = name.split(".")
        table = root
        for parent in parents:
            table = table["properties"].setdefault(parent, _table({}))
        table["properties"][last] = _schema_of(annotation)
    if with_exts:
        points = {name: _point(registry, name, point) for name, point in sorted(registry.extensions(POINT).items())}
        root["properties"]["exts"] |= _table(points)
    root["properties"]["$schema"] = {"type": "string", "description": "In a JSON file, where editors find this schema."}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "BOS configuration", **root}


def core_schema() -> Schema:
    root = _schema_of(Config)
    defaults: dict[str, Any] = {f"agent.defaults.{each.name}": each.default for each in fields(AgentSpec)}
    defaults |= {f"agent.defaults.{key}.enabled": ["*"] for key in ("tools", "plugins")}
    defaults |= {f"harness.{kind}": name for kind, name in DEFAULT_SERVICES.items()}
    defaults |= {"platform.extensions": [*DEFAULT_ENTRIES], "platform.agent_dirs": [*DEFAULT_AGENT_DIRS]}
    defaults |= {f"runtime.gateway.{key}": value for key, value in GATEWAY_DEFAULTS.items()}
    defaults |= {f"runtime.actors.any.{key}": value for key, value in ACTOR_DEFAULTS.items()}
    defaults["runtime.actor_resolver.mention_prefix"] = MENTION_PREFIX
    for key, default in defaults.items():
        if default not in (None, MISSING, "", ()) and (entry := schema_at(root, key.split("."))):
            entry["default"] = default
    return root


def schema_at(schema: Schema, names: list[str]) -> Schema | None:
    for name in names:
        schema = schema.get("items", schema)
        if not isinstance(schema := schema.get("properties", {}).get(name, schema.get("additionalProperties")), dict):
            return None
    return schema


def _table(properties: dict[str, Schema], *, takes_more: bool = False) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": takes_more}


def _point(registry: Registry, name: str, point: Extension) -> Schema:
    tables = {each: _implementation(extension) for each, extension in sorted(registry.extensions(name).items())}
    # The tools that plugins add are known only once an agent is built.
    return {**_table(tables, takes_more=name == "ep_tool"), "description": point.description}


def _implementation(extension: Extension) -> Schema:
    try:
        declaration = extension.load()
    except BosError as error:
        return {"type": "object", "description": str(error)}
    properties = {}
    for name, parameter in settings_of(declaration).items():
        properties[name] = {} if isinstance(parameter.annotation, str) else _schema_of(parameter.annotation)
        if (default := declaration.defaults.get(name, parameter.default)) not in (None, inspect.Parameter.empty):
            with suppress(ValueError):
                properties[name]["default"] = pydantic_core.to_jsonable_python(default)
        if name in extension.metadata.get("parameters", {}).get("properties", ()):
            properties[name][FROM_MODEL] = True
    takes_more = signature_of(declaration.target).takes_any
    return {**_table(properties, takes_more=takes_more), "description": extension.description}


def _schema_of(annotation: Any) -> Schema:
    """With no `$ref`, so that it can stand anywhere. A type that JSON Schema cannot express takes anything."""
    try:
        root = pydantic.TypeAdapter(annotation).json_schema()
    except pydantic.PydanticUserError:
        return {}

    def plain(schema: Any, entered: tuple[str, ...], in_list: bool) -> Any:
        if not isinstance(schema, dict):
            return schema
        schema = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
        if name := schema.pop("$ref", "").rpartition("/")[2]:
            return {} if name in entered else plain(root["$defs"][name] | schema, (*entered, name), in_list)
        if options := [each for each in schema.pop("anyOf", ()) if each != {"type": "null"}]:  # TOML has no null
            options = [plain(each, entered, in_list) for each in options]
            return (options[0] if len(options) == 1 else {"anyOf": options}) | schema
        if "properties" in schema:
            schema["properties"] = {key: plain(each, entered, in_list) for key, each in schema["properties"].items()}
            schema.setdefault("additionalProperties", False)
        if not in_list:  # another layer may have the key
            schema.pop("required", None)
        for key in {"items", "additionalProperties"} & schema.keys():
            schema[key] = plain(schema[key], entered, in_list or key == "items")
        for key in {"prefixItems", "oneOf"} & schema.keys():
            schema[key] = [plain(each, entered, True) for each in schema[key]]
        return schema

    result: Schema = plain(root, (), False)
    return result
