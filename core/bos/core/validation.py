"""Checks a configured value against a type with pydantic, in words that name the key and the fix."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from bos.core.errors import did_you_mean

Location: TypeAlias = tuple[str | int, ...]

# By pydantic's or Python's name for the type.
_TOML_NAMES = {
    "dict": "a table",
    "model": "a table",
    "list": "a list",
    "str": "a string",
    "string": "a string",
    "bool": "true or false",
    "int": "an integer",
    "float": "a number",
    "NoneType": "empty",
}


class Mistake(NamedTuple):
    location: Location
    message: str


def key_path(location: Sequence[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def unknown_key(location: Location, known: Sequence[str]) -> Mistake:
    return Mistake(location, "is not a known key." + (did_you_mean(str(location[-1]), known) or " Remove it."))


def _adapter(annotation: Any) -> Any:
    import pydantic

    # The tuple lets one config apply to any annotation: pydantic refuses a config given directly with a model.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    return pydantic.TypeAdapter(tuple[annotation], config=config)


# Building one costs more than the rest of opening an app. Other annotations can be equal and yet differ in order.
_class_adapter: Callable[[Any], Any] = functools.lru_cache(_adapter)


def validate(annotation: Any, value: Any, *, convert: bool = True) -> tuple[Any, list[Mistake]]:
    """`"5"` is never an integer. With `convert`, a string may become a path, a table a model, and the like."""
    import pydantic
    import pydantic_core

    adapter = (_class_adapter if isinstance(annotation, type) else _adapter)(annotation)
    try:
        try:
            return adapter.validate_python((value,), strict=True, extra="forbid")[0], []
        except pydantic.ValidationError:
            if not convert:
                raise
            as_json = pydantic_core.to_json([value], serialize_unknown=True)
            return adapter.validate_json(as_json, strict=True, extra="forbid")[0], []
    except pydantic.ValidationError as error:
        mistakes: dict[Location, Mistake] = {}
        for details in error.errors():
            mistake = _mistake(adapter, value, dict(details))
            mistakes.setdefault(mistake.location, mistake)
        return None, list(mistakes.values())


def _mistake(adapter: Any, value: Any, details: dict[str, Any]) -> Mistake:
    kind, given = details["type"], details["input"]
    location = _within(value, details["loc"][1:])
    if kind == "missing":
        return Mistake((*location, details["loc"][-1]), "is required. Add it.")
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return unknown_key(location, _keys_at(adapter, location[:-1]))
    if kind == "value_error":
        return Mistake(location, str(details["ctx"]["error"]))
    message = details["msg"].removeprefix("Input ")
    if kind == "literal_error":
        choices = details["ctx"]["expected"].split("'")[1::2]
        return Mistake(location, f"{message}.{did_you_mean(str(given), choices, list_choices=False)}")
    if kind.endswith("_type"):  # the value is left out, as it may be a secret
        expected = _TOML_NAMES.get(kind.removesuffix("_type"))
        actual = _TOML_NAMES.get(type(given).__name__, type(given).__name__)
        message = f"{f'should be {expected}' if expected else message}, not {actual}"
    return Mistake(location, f"{message}.")


def _within(value: Any, location: Location) -> Location:
    """The parts of `location` that exist in `value`; pydantic also puts the names of union members there."""
    found: list[str | int] = []
    for part in location:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            value = value[part]  # type: ignore[index]
            found.append(part)
    return tuple(found)


def _keys_at(adapter: Any, location: Location) -> list[str]:
    import pydantic

    try:
        root = adapter.json_schema()
    except pydantic.PydanticUserError:  # a type that JSON Schema cannot express: the error just has no suggestion
        return []

    def members(schema: Any) -> list[dict[str, Any]]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return members(root["$defs"][schema["$ref"].rpartition("/")[2]])
        return [schema, *(member for option in schema.get("anyOf", ()) for member in members(option))]

    schemas = members(root["prefixItems"][0])
    for part in location:
        children = [
            s.get("properties", {}).get(part) or s.get("items") or s.get("additionalProperties") for s in schemas
        ]
        schemas = [member for child in children for member in members(child)]
    return [key for schema in schemas for key in schema.get("properties", ())]
