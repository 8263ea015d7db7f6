"""Cheap evidence of whether something that an import depended on has changed."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from bos.core.cache import digest

Input: TypeAlias = tuple[str, str]
"""A kind ("env", "cwd", "file", "exists", "listing" or "tree") and a name or path."""

_NOT_SOURCE = frozenset({"__pycache__", "node_modules", "site-packages"})


def file_stamp(path: str) -> tuple[int, int, int, int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def listing(path: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(path) if name != "__pycache__")
    except (OSError, ValueError):
        return []


def files_under(folder: str, seen: set[str] | None = None) -> list[str]:
    """Every file that could be part of a plugin, in order. Links are followed, each once."""
    seen = seen if seen is not None else set()
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError:
        return []
    files = []
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _NOT_SOURCE:
            continue
        if not entry.is_dir():
            files.append(entry.path)
        elif not entry.is_symlink():
            files += files_under(entry.path, seen)
        elif (real := os.path.realpath(entry.path)) not in seen and not Path(folder).resolve().is_relative_to(real):
            seen.add(real)
            files += files_under(entry.path, seen)
    return files


def file_version(path: str) -> str | None:
    """A key to cache what is read from a file next. None if it has changed so lately that another change could hide."""
    stamp = Stamp([("file", path)], {})
    return stamp.digest if stamp.settled_before(time.time_ns()) else None


class Stamp:
    """A digest of the present state of some inputs."""

    def __init__(self, inputs: list[Input], environment: Mapping[str, str], *context: object) -> None:
        states: list[object] = []
        self._changed_at: list[int] = []
        for kind, name in inputs:
            if kind == "env":
                states.append(environment.get(name))
            elif kind == "exists":
                states.append((os.path.exists(name), os.path.isdir(name), os.access(name, os.X_OK)))
            elif kind == "cwd":
                states.append(os.getcwd())
            elif kind == "listing":
                states.append(listing(name))
            else:
                stamps = {path: file_stamp(path) for path in (files_under(name) if kind == "tree" else [name])}
                self._changed_at += [stamp[0] for stamp in stamps.values() if stamp]
                states.append(stamps)
        self.digest = digest(context, states)

    def settled_before(self, moment_ns: int) -> bool:
        """False if a file changed after `moment_ns`, or so near it that the file system's clock cannot tell."""
        now = time.time_ns()
        return not any(
            moment_ns - (2 * 10**9 if changed % 10**9 == 0 else 10**7) <= changed <= now for changed in self._changed_at
        )
