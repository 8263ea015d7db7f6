"""A connection that listens, checks that the server is there, and comes back by itself."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import TupleRow

from bos.core import ConfigError
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.database import Connection, Database, rows_of

logger = logging.getLogger(__name__)

_RECONNECT_SECONDS = 0.2
_SHORTEST_TAKEOVER, _LONGEST_TAKEOVER = 0.5, 3600


def check_takeover(seconds: float, table: str) -> None:
    if not _SHORTEST_TAKEOVER <= seconds <= _LONGEST_TAKEOVER:
        raise ConfigError(f"{table}.takeover_seconds must be from {_SHORTEST_TAKEOVER} to {_LONGEST_TAKEOVER}.")


class Link:
    """Calls `session` with each new connection. The session ends when `ask` or `hear` finds the connection gone."""

    _connection: Connection

    def __init__(
        self, database: Database, purpose: str, session: Callable[[], Awaitable[None]], *, patience: float
    ) -> None:
        self._database = database
        self._purpose = purpose
        self._session = session
        self._patience = patience
        self._task: asyncio.Task[None] | None = None
        self._is_down = False

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._stay_connected())

    async def aclose(self) -> None:
        await end(self._task)

    async def ask(self, statement: str | sql.Composed, parameters: Sequence[Any] | None = None) -> list[TupleRow]:
        with self._hanging_up_if_silent():
            return await rows_of(await self._connection.execute(statement, parameters))

    async def listen(self, channel: str) -> None:
        await self.ask(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

    async def hear(self, seconds: float, on_notice: Callable[[psycopg.Notify], object] = id) -> None:
        async with contextlib.aclosing(self._connection.notifies(timeout=seconds)) as notices:
            async for notice in notices:
                on_notice(notice)
        if self._is_down:
            self._is_down = False
            logger.info("PostgreSQL is back for %s.", self._purpose)

    async def _stay_connected(self) -> None:
        while True:
            try:
                self._connection = await self._database.connect()
                try:
                    await self._session()
                finally:
                    await self._connection.close()
            except psycopg.Error as error:
                if not self._is_down:
                    logger.warning("Reconnecting for %s. %s", self._purpose, self._database.error(error))
                self._is_down = True
            await asyncio.sleep(_RECONNECT_SECONDS)

    @contextlib.contextmanager
    def _hanging_up_if_silent(self) -> Iterator[None]:
        """A timeout is not enough: psycopg answers a cancellation by waiting for the server."""

        def hang_up() -> None:
            with (
                contextlib.suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(self._connection.fileno())) as line,
            ):
                line.shutdown(socket.SHUT_RDWR)

        timer = asyncio.get_running_loop().call_later(self._patience, hang_up)
        try:
            yield
        finally:
            timer.cancel()
