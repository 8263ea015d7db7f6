"""Changes as bounded text for a model."""

import json

from bos.exts.workspace.listing import Changes

PARTIAL = "The workspace snapshot is partial: not every file could be checked in time, so changes may go unreported."
_MAX_NAMES = 20
_MAX_CHARACTERS = 900


def quoted(name: str) -> str:
    """On one line, and unable to pass for markup or to hide anything."""
    return json.dumps(name, ensure_ascii=not name.isprintable()).replace("<", r"\u003c")


def describe(changes: Changes) -> str:
    kinds = {"changed": changes.changed, "added": changes.added, "removed": changes.removed}
    return "\n".join(f"{kind}: {_some_of(paths)}" for kind, paths in kinds.items() if paths)


def _some_of(paths: list[str]) -> str:
    # Names are left out whole, since part of a secret would not be redacted.
    names, room = [], _MAX_CHARACTERS
    for name in map(quoted, paths[:_MAX_NAMES]):
        if len(name) <= room:
            names.append(name)
            room -= len(name)
    return ", ".join(names + [f"{len(paths) - len(names):,} more"] * (len(paths) > len(names)))
