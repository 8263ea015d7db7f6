"""A private, versioned SQLite file, with transactions that several processes can share."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bos.core.errors import StoreError
from bos.core.files import store_errors

if TYPE_CHECKING:
    from sqlite3 import Connection

_WAIT_SECONDS = 20
# Closing any handle on a file drops the whole process's locks on it, so no thread connects while one is open.
_creating = threading.Lock()
_NEXT_STEPS = {
    "SQLITE_BUSY": "Another process is holding it. Try again.",
    "SQLITE_NOTADB": "Restore it from a backup, or move it away to start afresh.",
    "SQLITE_CORRUPT": "Restore it from a backup, or move it away to start afresh.",
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_ERROR": "Check that BOS made the file, and that this Python's SQLite has FTS5.",
}


class SqliteSchema(NamedTuple):
    """Opens a private SQLite file, and brings its tables up to date."""

    contents: str
    """What errors call them, such as "memories"."""
    versions: Sequence[Sequence[str]]
    """For each version, the statements that make it from the one before. Add to the end only."""

    @contextmanager
    def transaction(self, path: Path, *, write: bool, create: bool) -> Iterator[Connection | None]:
        """None if nothing was ever stored, unless `create`. It blocks."""
        with _creating, store_errors("open", path):
            if create and not path.exists():
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    path.touch(0o600, exist_ok=False)  # SQLite would let everyone read it
            exists = path.exists()
        if not exists:
            yield None
            return
        import sqlite3

        try:
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db, db:
                db.execute("PRAGMA secure_delete = ON")
                latest, version = len(self.versions), _begin(db, write=write)
                if not write and self._is_behind(version, create):
                    db.execute("ROLLBACK")
                    version = _begin(db, write=True)
                if version > latest:
                    raise StoreError(f"{path} was written by a newer BOS (schema {version}). Upgrade BOS to use it.")
                if self._is_behind(version, create):
                    for statement in (*chain(*self.versions[version:]), f"PRAGMA user_version = {latest}"):
                        db.execute(statement)
                yield db if version or create else None
        except sqlite3.Error as error:
            step = _NEXT_STEPS.get(getattr(error, "sqlite_errorname", ""), "Check the file and its permissions.")
            raise StoreError(f"Cannot use the {self.contents} in {path}: {error}. {step}") from error

    def _is_behind(self, version: int, create: bool) -> bool:
        return (version != 0 or create) and version < len(self.versions)


def _begin(db: Connection, *, write: bool) -> int:
    """The file's version. A reader that became a writer later would fail at once, instead of waiting its turn."""
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    return int(db.execute("PRAGMA user_version").fetchone()[0])
