"""Memories in PostgreSQL, searched with its full-text index."""

from collections.abc import Mapping, Sequence
from datetime import UTC

from psycopg.rows import TupleRow

from bos.core import Services, StoreError
from bos.exts.memory.contract import Memory, indexed_words, query_terms
from bos.exts.postgres.database import Connection, Database, database_of
from bos.exts.postgres.values import as_bytes, as_text

_SCHEMA = [
    """
    -- English stems, without the stop words: a query that has only those must still find them.
    CREATE TEXT SEARCH DICTIONARY bos_stems (TEMPLATE = snowball, LANGUAGE = english);
    CREATE TEXT SEARCH CONFIGURATION bos_words (COPY = simple);
    ALTER TEXT SEARCH CONFIGURATION bos_words ALTER MAPPING FOR asciiword WITH bos_stems;
    CREATE TABLE bos_memories (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        scope bytea NOT NULL,
        text text NOT NULL,
        words tsvector NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(),
        updated_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON bos_memories (scope, id);
    CREATE INDEX ON bos_memories USING hash (text);
    CREATE INDEX ON bos_memories USING gin (words);
    """
]
_FIELDS = "id, text, created_at, updated_at"
_WORDS = "to_tsvector('bos_words', %s)"
_LONGEST_WORD = 200
# BM25, with each term counted once in a memory. Only the newest of a common term's memories are scored.
_SEARCH = f"""
    WITH terms AS MATERIALIZED (
        SELECT query, ln(1 + (total - found + 0.5) / (found + 0.5))::float8 AS weight, newest
        FROM unnest(%(terms)s::text[]) AS term, phraseto_tsquery('bos_words', term) AS query,
            (SELECT count(*) AS total FROM bos_memories WHERE scope = %(scope)s) AS everything,
            LATERAL (
                SELECT count(*) AS found, (array_agg(id ORDER BY id DESC))[:greatest(%(limit)s::int, 1000)] AS newest
                FROM bos_memories WHERE scope = %(scope)s AND words @@ query
            ) AS hits
    )
    SELECT {_FIELDS} FROM bos_memories WHERE id = ANY (ARRAY(SELECT DISTINCT unnest(newest) FROM terms))
    ORDER BY
        (SELECT sum(weight) FROM terms WHERE words @@ query) / (1.3 + 0.9 * length(words) / avg(length(words)) OVER ())
        DESC, id DESC
    LIMIT %(limit)s
"""


class PostgresMemoryBackend:
    def __init__(self, database: Database, max_memories: int) -> None:
        self._database = database
        self._max_memories = max_memories

    async def add(self, scope: str, text: str) -> Memory:
        async def work(connection: Connection) -> Memory:
            async def rows(statement: str, *values: object) -> list[TupleRow]:
                return await (await connection.execute(statement, values)).fetchall()

            async with connection.transaction():
                await rows(
                    "SELECT pg_advisory_xact_lock('bos_memories'::regclass::oid::int, hashtext(%s))", ascii(scope)
                )
                if same := await rows(f"SELECT {_FIELDS} FROM bos_memories WHERE scope = %s AND text = %s", key, text):
                    return _memory(same[0])
                [(count,)] = await rows("SELECT count(*) FROM bos_memories WHERE scope = %s", key)
                if count >= self._max_memories:
                    raise StoreError(
                        f"The scope {scope!r} is full, with {count} memories. Forget some, or raise "
                        "exts.pep_memory_backend.PostgresMemoryBackend.max_memories."
                    )
                insert = f"INSERT INTO bos_memories (scope, text, words) VALUES (%s, %s, {_WORDS}) RETURNING {_FIELDS}"
                return _memory((await rows(insert, key, text, _plain(indexed_words(text))))[0])

        key = as_bytes(scope)
        return await self._database.run(work)

    async def update(self, scope: str, id: int, text: str) -> Memory | None:
        change = f"UPDATE bos_memories SET text = %s, words = {_WORDS}, updated_at = now()"
        values = text, _plain(indexed_words(text)), as_bytes(scope), id
        return await self._one(f"{change} WHERE scope = %s AND id = %s RETURNING {_FIELDS}", *values)

    async def delete(self, scope: str, id: int) -> Memory | None:
        statement = f"DELETE FROM bos_memories WHERE scope = %s AND id = %s RETURNING {_FIELDS}"
        return await self._one(statement, as_bytes(scope), id)

    async def get(self, scope: str, id: int) -> Memory | None:
        return await self._one(f"SELECT {_FIELDS} FROM bos_memories WHERE scope = %s AND id = %s", as_bytes(scope), id)

    async def newest(self, scope: str, limit: int | None) -> Sequence[Memory]:
        statement = f"SELECT {_FIELDS} FROM bos_memories WHERE scope = %s ORDER BY id DESC LIMIT %s"
        return list(map(_memory, await self._database.query(statement, [as_bytes(scope), limit])))

    async def search(self, scope: str, query: str, limit: int) -> Sequence[Memory]:
        for terms in filter(None, query_terms(query)):
            values = {"terms": list(map(_plain, terms)), "scope": as_bytes(scope), "limit": limit}
            if rows := await self._database.query(_SEARCH, values):
                return list(map(_memory, rows))
        return []

    async def scopes(self) -> Mapping[str, int]:
        rows = await self._database.query("SELECT scope, count(*) FROM bos_memories GROUP BY scope ORDER BY scope")
        return {as_text(scope): count for scope, count in rows}

    async def _one(self, statement: str, *values: object) -> Memory | None:
        return next(map(_memory, await self._database.query(statement, values)), None)


def _plain(words: str) -> str:
    """In ASCII, since what else PostgreSQL takes for a letter depends on the database's locale."""
    return " ".join((word if word.isascii() else f"u0{word.encode().hex()}")[:_LONGEST_WORD] for word in words.split())


def _memory(row: TupleRow) -> Memory:
    id, text, *times = row
    return Memory(id, text, *(each.astimezone(UTC).isoformat(timespec="seconds") for each in times))


async def open_memory(services: Services, *, max_memories: int) -> PostgresMemoryBackend:
    database = await database_of(services)
    await database.migrate("memory", _SCHEMA)
    return PostgresMemoryBackend(database, max_memories)
