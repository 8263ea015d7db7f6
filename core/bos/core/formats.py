"""The version that a stored JSON object carries, as `v`."""

from collections.abc import Mapping
from typing import Any

from bos.core.errors import StoreError


class NewerFormat(StoreError):
    """A later BOS wrote it."""


def check_format(stored: Mapping[str, Any], where: object, known: int = 1) -> None:
    """Raise `StoreError` if the `v` of a stored object is later than `known`. One with no `v` is of version 1."""
    if isinstance(version := stored.get("v"), int) and version > known:
        raise NewerFormat(f"{where} was written by a newer BOS (format {version}). Upgrade BOS to use it.")
