"""Which files of a folder count as the project's."""

from collections.abc import Iterator
from pathlib import Path

import rignore

from bos.exts.tools.contract import DEFAULT_IGNORE

_OWN = frozenset((".git", ".bos"))


def unignored(folder: Path, *, in_repository: bool) -> Iterator[str]:
    """The relative paths, of folders too, that no `.gitignore` excludes. It follows no link."""
    walker = rignore.walk(
        folder,
        ignore_hidden=False,
        read_ignore_files=False,
        read_global_git_ignore=False,
        read_parents_ignores=in_repository,
        require_git=in_repository,
        overrides=[f"!{name}" for name in (*DEFAULT_IGNORE, *_OWN)],
    )
    start = len(str(folder).rstrip("/")) + 1
    while True:
        try:
            if name := str(next(walker))[start:]:
                yield name
        except StopIteration:
            return
        except (OSError, ValueError):  # an unreadable folder, a bad .gitignore line or a name that is not UTF-8
            continue


def is_own(name: str) -> bool:
    """Whether the relative path is git's or BOS's."""
    return not _OWN.isdisjoint(name.casefold().split("/"))
