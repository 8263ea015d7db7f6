"""The run ledger's lines in PostgreSQL."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bos.core import Services, decode_line, encode_line
from bos.exts.postgres.database import Database, database_of
from bos.exts.postgres.presence import presence_of
from bos.exts.postgres.values import new_mark

_SCHEMA = [
    r"""
    CREATE TABLE bos_run_lines (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        node int NOT NULL,
        write bigint NOT NULL,
        position int NOT NULL,
        line text NOT NULL,
        UNIQUE (write, position)
    );

    -- No scans: a plan that was made for an empty table is kept while the table grows.
    CREATE FUNCTION bos_add_run_lines(_node int, _write bigint, lines text, max_lines bigint)
    RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE oldest_kept bigint;
    BEGIN
        INSERT INTO bos_run_lines (node, write, position, line)
            SELECT _node, _write, n, line FROM unnest(string_to_array(lines, E'\n')) WITH ORDINALITY AS given (line, n)
            ON CONFLICT DO NOTHING;
        SELECT max(id) - max_lines + 1 INTO oldest_kept FROM bos_run_lines;
        -- Two nodes that trim at once must not wait for each other.
        DELETE FROM bos_run_lines WHERE id = ANY (ARRAY(
            SELECT id FROM bos_run_lines WHERE id < oldest_kept FOR UPDATE SKIP LOCKED
        ));
    END $$;
    """
]


class PostgresRunLedger:
    def __init__(self, database: Database, node: int, max_lines: int) -> None:
        self._database = database
        self._node = node
        self._max_lines = max_lines

    async def append(self, lines: Sequence[Mapping[str, Any]]) -> None:
        await self._database.query(
            "SELECT bos_add_run_lines(%s::int, %s::bigint, %s, %s::bigint)",
            [self._node, new_mark(), b"".join(map(encode_line, lines))[:-1].decode(), self._max_lines],
        )

    async def read(self) -> Iterable[dict[str, Any]]:
        rows = await self._database.query(
            "SELECT convert_to(line, 'UTF8'), node IN (SELECT id FROM bos_nodes WHERE bos_is_alive(id)) "
            "FROM bos_run_lines ORDER BY id"
        )
        return ({**line, "alive": alive} for text, alive in rows if (line := decode_line(text)))


async def open_ledger(services: Services, *, max_lines: int) -> PostgresRunLedger:
    database = await database_of(services)
    presence = await presence_of(services, database)
    await database.migrate("ledger", _SCHEMA)
    return PostgresRunLedger(database, presence.id, max_lines)
