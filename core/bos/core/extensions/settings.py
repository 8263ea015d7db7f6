"""Turns an `[exts]` table into checked keyword arguments."""

from collections.abc import Mapping
from typing import Any

from bos.core.extensions.points import Declaration
from bos.core.extensions.signatures import Parameter, signature_of
from bos.core.validation import Mistake, unknown_key, validate


def settings_of(declaration: Declaration) -> dict[str, Parameter]:
    """The parameters that `[exts]` can set."""
    reserved = _reserved(declaration)
    return {name: each for name, each in signature_of(declaration.target).parameters.items() if name not in reserved}


def check_settings(declaration: Declaration, table: Mapping[str, Any]) -> tuple[dict[str, Any], list[Mistake]]:
    settings = settings_of(declaration)
    takes_any = signature_of(declaration.target).takes_any
    values: dict[str, Any] = {}
    mistakes: list[Mistake] = []
    for key, value in table.items():
        if key in settings and not isinstance(settings[key].annotation, str):
            value, found = validate(settings[key].annotation, value)
            mistakes += [Mistake((key, *each.location), each.message) for each in found]
        elif key in _reserved(declaration):
            mistakes.append(Mistake((key,), "is supplied by BOS, and cannot be configured. Remove it."))
        elif key not in settings and not takes_any:
            mistakes.append(unknown_key((key,), list(settings)))
        values[key] = value
    return values, mistakes


def _reserved(declaration: Declaration) -> frozenset[str]:
    point = declaration.owner
    return point.injected_into(declaration) | point.supplied_to(declaration) if point else frozenset()
