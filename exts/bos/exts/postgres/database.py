"""One app's connections to a PostgreSQL database, and the versions of its schema."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import psycopg
from psycopg import AsyncConnection, AsyncCursor
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import TupleRow
from psycopg_pool import AsyncConnectionPool

from bos import posix
from bos.core import Services, StoreError

T = TypeVar("T")
Connection = AsyncConnection[TupleRow]

POOL_SIZE = 4
OUTAGE_SECONDS = 30.0
"""How long an operation waits for a server that has gone away."""

_PAUSE_SECONDS = 0.1
_SERVICES = {
    "ep_chat_store": "PostgresChatStore",
    "ep_mail_route": "PostgresMailRoute",
    "ep_job_runner": "PostgresJobRunner",
}
# Without these, a connection to a machine that lost power looks alive for hours. The DSN's own values win.
_CONNECTION_DEFAULTS = {
    "application_name": "bos",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "16000",
}
_SERVER_KEEPALIVES = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3; "
    "SET tcp_user_timeout = 16000"
)
_MIGRATION_LOCK = 0x626F73  # "bos"

# The pool warns of each connection that a restart closes. What it cannot ride out is raised as an error.
_pool_logger = logging.getLogger("psycopg.pool")
_pool_logger.addHandler(logging.NullHandler())
_pool_logger.addFilter(lambda record: not str(record.msg).startswith("discarding closed connection"))


def is_closed(connection: Connection) -> bool:
    """Without a round trip: a server says nothing on an idle connection, except that it is closing it."""
    return connection.closed or posix.is_readable(connection.fileno())


async def rows_of(cursor: AsyncCursor[TupleRow]) -> list[TupleRow]:
    """Empty for a statement that has no result."""
    return await cursor.fetchall() if cursor.rownumber is not None else []


def _parsed(dsn: str) -> Mapping[str, Any]:
    with contextlib.suppress(psycopg.Error):  # its message quotes the DSN
        given = conninfo_to_dict(dsn)
        # An @ or / in a password puts a part of it in one of these, and errors quote them.
        host, port, name = (str(given.get(key, "")) for key in ("host", "port", "dbname"))
        if "@" not in host[1:] + name and re.fullmatch(r"[\d,]*", port):
            return given
    raise StoreError(
        "The PostgreSQL DSN is malformed. Write postgresql://USER:PASSWORD@HOST/NAME, with %40 for any @ and %2F for "
        "any / in the password."
    )


class _Pool(AsyncConnectionPool[Connection]):
    async def getconn(self, timeout: float | None = None) -> Connection:
        # The pool's own check costs a round trip each time, and seconds of backoff after a restart.
        while is_closed(connection := await self._cancellable(timeout)):
            await connection.close()
            await self.putconn(connection)
        return connection

    async def _cancellable(self, timeout: float | None) -> Connection:
        """The pool waits with `wait_for`, which in Python 3.11 drops a cancellation that comes with the connection."""
        task = asyncio.current_task()
        assert task
        earlier = task.cancelling()
        connection = await super().getconn(timeout)
        if task.cancelling() > earlier:
            await self.putconn(connection)
            raise asyncio.CancelledError
        return connection


class Database:
    def __init__(self, dsn: str) -> None:
        given = _parsed(dsn)
        self.dsn = make_conninfo(dsn, **{key: value for key, value in _CONNECTION_DEFAULTS.items() if key not in given})
        self.password = str(given.get("password") or "")
        self._migrated: set[tuple[str, int]] = set()
        database = self

        class Reconnecting(Connection):
            @classmethod
            async def connect(cls, *args: Any, **kwargs: Any) -> Self:
                # The pool doubles its pause after each failure, and so would find a server back only much later.
                while True:
                    try:
                        return await super().connect(*args, **kwargs)
                    except psycopg.OperationalError as error:
                        database._refusal = error
                        if database.pool.closed:
                            raise
                    await asyncio.sleep(_PAUSE_SECONDS * 2)

        self._refusal: psycopg.Error | None = None
        self.pool: AsyncConnectionPool[Connection] = _Pool(
            self.dsn,
            connection_class=Reconnecting,
            kwargs={"autocommit": True},
            min_size=1,
            max_size=POOL_SIZE,
            timeout=OUTAGE_SECONDS,
            open=False,
        )

    async def connect(self) -> Connection:
        """A connection outside the pool, for session locks or LISTEN. The server drops it if this machine dies."""
        connection = await Connection.connect(self.dsn, autocommit=True)
        try:
            await connection.execute(_SERVER_KEEPALIVES)
        except BaseException:
            await connection.close()
            raise
        return connection

    def error(self, cause: psycopg.Error) -> StoreError:
        text = " ".join((cause.diag.message_primary or str(cause)).partition("\n")[0].split()).rstrip(".")
        lost = isinstance(cause, psycopg.OperationalError)
        advice = "that the server runs, and the DSN" if lost else "the database, and the rights of the DSN's user"
        return StoreError(f"PostgreSQL: {text}. Check {advice}.")

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` through an outage. An earlier one may have taken effect, so it must be safe to repeat."""
        deadline = None
        while True:
            try:
                return await attempt()
            except psycopg.Error as error:
                # No state: the connection failed. 08 and 57P: it was ended. 40: the transaction lost a race.
                passing = (error.sqlstate or "08").startswith(("08", "57P", "40"))
                deadline = deadline or time.monotonic() + OUTAGE_SECONDS
                if not (passing and isinstance(error, psycopg.OperationalError)) or self.pool.closed:
                    raise self.error(error) from None
                if time.monotonic() > deadline:
                    raise self.error(self._refusal or error) from None
            await asyncio.sleep(_PAUSE_SECONDS)

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """`retrying`, with a connection from the pool."""

        async def attempt() -> T:
            connection = await self.pool.getconn(timeout=1)
            self._refusal = None
            try:
                return await work(connection)
            finally:
                await self.pool.putconn(connection)

        return await self.retrying(attempt)

    async def query(self, statement: str, parameters: Any = None) -> list[TupleRow]:
        """`run` one statement, and return its rows if it has any."""

        async def work(connection: Connection) -> list[TupleRow]:
            return await rows_of(await connection.execute(statement, parameters, binary=True))

        return await self.run(work)

    async def migrate(self, part: str, steps: Sequence[str]) -> None:
        """Run those of a part's SQL scripts that have not run yet, all or none. Only ever add to `steps`."""

        async def version(connection: Connection) -> int:
            # Not to_regclass: its cache may not know yet of a table that another node made during our wait.
            exists = "SELECT FROM pg_tables WHERE tablename = 'bos_schema' AND schemaname = current_schema()"
            if not (await connection.execute(exists)).rowcount:
                return 0
            row = await (await connection.execute("SELECT version FROM bos_schema WHERE part = %s", [part])).fetchone()
            if row and row[0] > len(steps):
                raise StoreError(
                    f"PostgreSQL has version {row[0]} of the {part!r} tables, and this BOS knows only {len(steps)}. "
                    "Upgrade BOS on this machine."
                )
            return int(row[0]) if row else 0

        async def work(connection: Connection) -> None:
            if await version(connection) == len(steps):
                return
            async with connection.transaction():
                await connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                await connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", [_MIGRATION_LOCK])
                pending = steps[await version(connection) :]
                await connection.execute("CREATE TABLE IF NOT EXISTS bos_schema (part text PRIMARY KEY, version int)")
                for step in pending:
                    await connection.execute(step)
                await connection.execute(
                    "INSERT INTO bos_schema VALUES (%s, %s) "
                    "ON CONFLICT (part) DO UPDATE SET version = excluded.version",
                    [part, len(steps)],
                )

        if (part, len(steps)) not in self._migrated:
            await self.run(work)
            self._migrated.add((part, len(steps)))

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        try:  # the pool would hide a wrong address or password behind its retries
            async with await Connection.connect(self.dsn) as first:
                encoding = first.info.parameter_status("server_encoding")
        except psycopg.Error as error:
            raise self.error(error) from None
        if encoding != "UTF8":
            raise StoreError(
                f"The PostgreSQL database has the encoding {encoding}. Use one made with: createdb -E UTF8"
            )
        async with self.pool:
            yield self


async def database_of(services: Services, dsn: str = "") -> Database:
    """This app's database for `dsn`; without one, for that of any PostgreSQL service, or else `BOS_POSTGRES_DSN`."""
    dsn = dsn or await _configured_dsn(services)
    database = await services.resource(("postgres", dsn), lambda: Database(dsn).opened())
    services.secrets.add_named(database.password, "password")
    return database


async def _configured_dsn(services: Services) -> str:
    for point, name in _SERVICES.items():
        if written := services.registry.tables.get(point, {}).get(name, {}).get("dsn"):
            return await services.expand(str(written), f"exts.{point}.{name}.dsn", secret=True)
    if dsn := services.env.get("BOS_POSTGRES_DSN"):
        return dsn
    raise StoreError(
        "PostgreSQL needs a DSN. Set BOS_POSTGRES_DSN, or `dsn` in [exts.ep_chat_store.PostgresChatStore]."
    )
