"""The workspace's files at one moment, and the difference between two such moments. No content is read."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import orjson

_VERSION = 1


def stamp_of(status: os.stat_result) -> int:
    """No program can set the change time. The size tells apart two writes within one tick of the clock."""
    return status.st_ctime_ns + status.st_size


def change_time(path: str) -> int | None:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None


@dataclass
class Changes:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [*self.changed, *self.added, *self.removed]

    def merged(self, other: "Changes") -> "Changes":
        pairs = (self.added, other.added), (self.changed, other.changed), (self.removed, other.removed)
        return Changes(*(sorted({*mine, *theirs}) for mine, theirs in pairs))


@dataclass(frozen=True)
class Listing:
    root: str
    """Ends in a separator."""
    files: dict[str, int]
    """Each relative path's stamp."""
    cut_at: int | None = None
    """When it was made, if it is partial."""

    @cached_property
    def encoded(self) -> bytes:
        return orjson.dumps([_VERSION, self.root, self.files, self.cut_at])

    @classmethod
    def decode(cls, content: bytes) -> "Listing | None":
        try:
            match orjson.loads(content):
                case [version, str(root), dict(files), int() | None as cut_at] if version == _VERSION:
                    return cls(root, files, cut_at)
        except ValueError:
            pass
        return None

    def changes_since(self, old: "Listing") -> Changes:
        changes = Changes()
        if old is self or old.files == self.files:
            return changes
        for path in sorted(path for path, stamp in self.files.items() if old.files.get(path) != stamp):
            if path in old.files:
                changes.changed.append(path)
            elif old.cut_at is None:
                changes.added.append(path)
            elif (change_time(self.root + path) or 0) > old.cut_at:  # it may have been there, unseen
                changes.changed.append(path)
        # A file that is not listed may only be out of reach, or newly ignored.
        changes.removed = sorted(path for path in old.files.keys() - self.files.keys() if _is_gone(self.root + path))
        return changes

    def with_entries_of(self, other: "Listing", paths: Iterable[str]) -> "Listing":
        """A copy in which `paths` are as `other` has them, or lacks them."""
        if not (taken := set(paths)):
            return self
        files = {path: stamp for path, stamp in self.files.items() if path not in taken}
        files.update((path, other.files[path]) for path in taken if path in other.files)
        return Listing(self.root, files, self.cut_at)


def _is_gone(path: str) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(path).st_mode)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
