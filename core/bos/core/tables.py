"""Nested tables and lists, as configuration and JSON have them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

MAX_DEPTH = 64


def merge_tables(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge, and anything else is replaced by the later value. No input is changed."""
    merged: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge_tables(merged[key], value) if both_tables else value
    return merged


def copied(value: Any) -> Any:
    """New tables and lists all the way down. Other objects, which a program may put in its config, are shared."""
    if isinstance(value, list):
        return [copied(item) for item in value]
    return {key: copied(item) for key, item in value.items()} if isinstance(value, dict) else value


def is_too_deep(value: object, room: int = MAX_DEPTH) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return room < 0 or any(is_too_deep(item, room - 1) for item in items)


def leaves(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a table, with the keys that lead to it."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*path, key))
        else:
            yield (*path, key), value


def value_at(table: Any, names: Sequence[str]) -> Any:
    """None if there is none."""
    for name in names:
        table = table.get(name) if isinstance(table, Mapping) else None
    return table
