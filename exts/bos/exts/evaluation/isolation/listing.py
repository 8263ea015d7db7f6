"""Which files of a folder count as the project's."""

from collections.abc import Iterator
from pathlib import Path

import bos.exts.tools.contract as tools

_OWN = frozenset((".git", ".bos"))


def unignored(folder: Path, *, in_repository: bool) -> Iterator[str]:
    """The relative paths, of folders too, that no `.gitignore` excludes. It follows no link."""
    root = str(folder)
    top = (in_repository and tools.repository_of(root)) or root
    return (path[len(root.rstrip("/")) + 1 :] for path in tools.unignored(root, top, (*tools.DEFAULT_IGNORE, *_OWN)))


def is_own(name: str) -> bool:
    """Whether the relative path is git's or BOS's."""
    return not _OWN.isdisjoint(name.casefold().split("/"))
