"""What a server offers, in a form that every provider accepts and that the cache can hold."""

import re
from collections.abc import Iterable
from typing import Any, TypedDict

from bos.core import clean_json, compile_schema, digest

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 4000
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_TABLES_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


class RemoteTool(TypedDict):
    remote_name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool


class Catalog(TypedDict):
    protocol: str
    tools: dict[str, RemoteTool]
    """By the name that the model sees."""
    skipped: dict[str, str]
    """Why each unusable tool is left out."""
    resources: bool
    prompts: bool


def local_name(server: str, remote_name: str) -> str:
    """A name that had to change ends in a hash of the original, so it is distinct and the same on every run."""
    name = f"mcp__{server}__{remote_name}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{safe[: _LONGEST_NAME - 9]}_{digest(remote_name)[:8]}"


def add_tools(catalog: Catalog, server: str, listed: Iterable[dict[str, Any]]) -> None:
    for tool in map(clean_json, listed):
        if tool.get("execution", {}).get("taskSupport") == "required":
            catalog["skipped"][tool["name"]] = "it runs only as a task, which BOS does not support"
            continue
        try:
            parameters = _normalised({"properties": {}, **tool["inputSchema"]})
            compile_schema(parameters)
        except (ValueError, RecursionError) as error:
            catalog["skipped"][tool["name"]] = f"its schema is invalid: {error}"
            continue
        catalog["tools"][local_name(server, tool["name"])] = RemoteTool(
            remote_name=tool["name"],
            description=(tool.get("description") or tool.get("title") or tool["name"])[:_LONGEST_DESCRIPTION],
            parameters=parameters,
            read_only=tool.get("annotations", {}).get("readOnlyHint") is True,
        )


def _normalised(schema: Any) -> Any:
    """OpenAI refuses a whole request for one array without `items`."""
    if isinstance(schema, list):
        return [_normalised(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _normalised(value) if key in _SUBSCHEMAS else value for key, value in schema.items()}
    for key in _TABLES_OF_SCHEMAS:
        if isinstance(schema.get(key), dict):
            result[key] = {name: _normalised(each) for name, each in schema[key].items()}
    kinds = schema.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        result.setdefault("items", {})
    return result
