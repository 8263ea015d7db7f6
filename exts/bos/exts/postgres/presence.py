"""Tells a live app from a dead one, on any machine: each holds an advisory lock, on a connection of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import psycopg

from bos.core import Services, StoreError
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.database import Connection, Database

_SCHEMA = [
    """
    CREATE SEQUENCE bos_node_ids AS int CYCLE;
    CREATE TABLE bos_nodes (id int PRIMARY KEY, server_started timestamptz NOT NULL);

    -- A restart of the server frees every lock, so a node that it cut off gets some time to come back.
    CREATE FUNCTION bos_is_alive(node int) RETURNS boolean LANGUAGE sql AS $$
        SELECT NOT pg_try_advisory_xact_lock_shared('bos_nodes'::regclass::oid::int, node)
            OR clock_timestamp() < pg_postmaster_start_time() + interval '10 s'
            AND EXISTS (SELECT FROM bos_nodes WHERE id = node AND server_started <> pg_postmaster_start_time())
    $$;
    """
]
_RETRY_SECONDS = 0.5


class Presence:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.id = 0
        """What `bos_is_alive` takes. It stays the same through an outage."""
        self.on_return: list[Callable[[], Awaitable[object]]] = []
        """Called after each outage."""

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator["Presence"]:
        await self._database.migrate("nodes", _SCHEMA)
        [(self.id,)] = await self._database.query(
            "WITH forgotten AS (DELETE FROM bos_nodes WHERE NOT bos_is_alive(id)) SELECT nextval('bos_node_ids')"
        )
        self._connection = await self._database.retrying(self._appear)
        keeper = asyncio.create_task(self._keep())
        try:
            yield self
        finally:
            await end(keeper)
            await self._connection.close()

    async def _appear(self) -> Connection:
        connection = await self._database.connect()
        try:
            await connection.execute("SELECT pg_advisory_lock('bos_nodes'::regclass::oid::int, %s::int)", [self.id])
            await connection.execute(
                "INSERT INTO bos_nodes VALUES (%s, pg_postmaster_start_time()) "
                "ON CONFLICT (id) DO UPDATE SET server_started = excluded.server_started",
                [self.id],
            )
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _keep(self) -> None:
        while True:
            await _until_closed(self._connection)
            while True:
                await self._connection.close()
                try:
                    self._connection = await self._database.retrying(self._appear)
                    for callback in self.on_return:
                        await callback()
                    break
                except StoreError:  # the operations that fail meanwhile report it
                    await asyncio.sleep(_RETRY_SECONDS)


async def _until_closed(connection: Connection) -> None:
    """Without waking up in between, as psycopg's own waits do."""
    loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), connection.fileno()
    with contextlib.suppress(psycopg.OperationalError):
        while True:
            loop.add_reader(descriptor, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(descriptor)
            readable.clear()
            await connection.execute("SELECT")


async def presence_of(services: Services, database: Database) -> Presence:
    return await services.resource((__name__, database), Presence(database).held)
