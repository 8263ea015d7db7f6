"""Checks what a model wrote against a JSON Schema."""

import itertools
import json
from collections.abc import Callable
from typing import Any, NoReturn

from bos.core.tables import MAX_DEPTH, is_too_deep
from bos.core.text import clean_json
from bos.core.validation import key_path


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"{name} is not allowed here")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def parse_json(text: str) -> Any:
    """Raises `ValueError` unless the text is JSON that every store and provider can carry."""
    try:
        if not is_too_deep(value := _DECODER.decode(text)):
            return clean_json(value)
    except RecursionError:
        pass
    raise ValueError(f"it is nested too deeply: the limit is {MAX_DEPTH} levels")


def compile_schema(schema: dict[str, Any]) -> Callable[[Any], str]:
    """A function that says what is wrong with a value, or gives "". Raises `ValueError` for an invalid schema."""
    import jsonschema_rs

    try:
        # Without a retriever of our own, a `$ref` would be fetched from the network or the disk.
        validator = jsonschema_rs.validator_for(schema, retriever=lambda uri: _refuse(uri))
    except (ValueError, jsonschema_rs.ReferencingError) as error:  # type: ignore[misc]  # its stub has no base
        raise ValueError(str(error).partition("\n")[0]) from None

    def check(value: Any) -> str:
        try:
            if validator.is_valid(value):
                return ""
            errors = itertools.islice(validator.iter_errors(value), 10)
            return "; ".join(f"{key_path(e.instance_path)}: {_short(e.message)}".removeprefix(": ") for e in errors)
        except ValueError as error:
            return str(error)

    return check


def _short(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:100]}…{message[-200:]}"
