"""The built-in backend. It is imported only when a memory is first used."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from bos.core import StoreError, run_in_thread
from bos.exts.memory.contract import Memory, pep_memory_backend
from bos.exts.memory.database import transaction
from bos.exts.memory.ranking import best_ids, scope_token
from bos.exts.memory.words import indexed_words, query_terms

T = TypeVar("T")

_SELECT = "SELECT id, text, created_at, updated_at FROM memories WHERE scope = ?"


@pep_memory_backend(name="SqliteMemoryBackend")
class SqliteMemoryBackend:
    """One private SQLite file, searched with FTS5. `max_memories` applies to each scope."""

    def __init__(self, bos_dir: Path, path: Path = Path("memory/memories.db"), max_memories: int = 200_000) -> None:
        self._path = bos_dir / path
        self._max_memories = max_memories

    async def add(self, scope: str, text: str) -> Memory:
        def work(db: Connection) -> Memory:
            # Without the +, SQLite folds the first comparison away and reads every row.
            same = f"{_SELECT} AND substr(text, 1, 32) = ? AND +text = ?"
            if row := db.execute(same, (scope, text[:32], text)).fetchone():
                return Memory(*row)
            (count,) = db.execute("SELECT count(*) FROM memories WHERE scope = ?", (scope,)).fetchone()
            if count >= self._max_memories:
                raise StoreError(
                    f"The scope {scope!r} is full, with {count} memories. Forget some, or raise "
                    "exts.pep_memory_backend.SqliteMemoryBackend.max_memories."
                )
            now = _now()
            id = db.execute("INSERT INTO memories VALUES (NULL, ?, ?, ?, ?)", (scope, text, now, now)).lastrowid or 0
            _index(db, scope, id, text)
            return Memory(id, text, now, now)

        memory = await self._run(work, write=True, create=True)
        assert memory
        return memory

    async def update(self, scope: str, id: int, text: str) -> Memory | None:
        def work(db: Connection) -> Memory | None:
            if _get(db, scope, id):
                db.execute("UPDATE memories SET text = ?, updated_at = ? WHERE id = ?", (text, _now(), id))
                _unindex(db, id)
                _index(db, scope, id, text)
            return _get(db, scope, id)

        return await self._run(work, write=True)

    async def delete(self, scope: str, id: int) -> Memory | None:
        def work(db: Connection) -> Memory | None:
            if memory := _get(db, scope, id):
                db.execute("DELETE FROM memories WHERE id = ?", (id,))
                _unindex(db, id)
            return memory

        return await self._run(work, write=True)

    async def get(self, scope: str, id: int) -> Memory | None:
        return await self._run(lambda db: _get(db, scope, id))

    async def newest(self, scope: str, limit: int | None) -> Sequence[Memory]:
        query, values = f"{_SELECT} ORDER BY id DESC LIMIT ?", (scope, -1 if limit is None else limit)
        return await self._run(lambda db: [Memory(*row) for row in db.execute(query, values)]) or []

    async def search(self, scope: str, query: str, limit: int) -> Sequence[Memory]:
        def work(db: Connection) -> list[Memory]:
            terms, looser = query_terms(query)
            ids = best_ids(db, scope, terms, limit) or best_ids(db, scope, looser, limit)
            return [memory for id in ids if (memory := _get(db, scope, id))]

        return await self._run(work) or []

    async def scopes(self) -> Mapping[str, int]:
        return await self._run(lambda db: dict(db.execute("SELECT scope, count(*) FROM memories GROUP BY scope"))) or {}

    async def _run(self, work: Callable[[Connection], T], *, write: bool = False, create: bool = False) -> T | None:
        def in_transaction() -> T | None:
            with transaction(self._path, write=write, create=create) as db:
                return work(db) if db else None

        return await run_in_thread(in_transaction)


def _get(db: Connection, scope: str, id: int) -> Memory | None:
    row = db.execute(f"{_SELECT} AND id = ?", (scope, id)).fetchone() if 0 < id < 2**63 else None
    return Memory(*row) if row else None


def _index(db: Connection, scope: str, id: int, text: str) -> None:
    db.execute(
        "INSERT INTO search (rowid, scope, words) VALUES (?, ?, ?)", (id, scope_token(scope), indexed_words(text))
    )


def _unindex(db: Connection, id: int) -> None:
    db.execute("DELETE FROM search WHERE rowid = ?", (id,))
    # Until the index is merged, the deleted words stay readable in the file.
    db.execute("INSERT INTO search (search) VALUES ('optimize')")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
