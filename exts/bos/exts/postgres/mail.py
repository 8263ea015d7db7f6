"""Mail in a table, which any node can read. The route is also what joins the nodes into a cluster."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from psycopg import Notify

from bos.core import Envelope, MailRoute, Services, StoreError
from bos.exts.postgres import cluster_news
from bos.exts.postgres.cluster_lead import Leadership
from bos.exts.postgres.cluster_link import Link, check_takeover
from bos.exts.postgres.database import Database, database_of
from bos.exts.postgres.values import digest, encoded

_CHANNEL = "bos_mail"
_CHECK_SECONDS = 5
_STEPS = [
    """
    CREATE TABLE bos_mail (
        box text NOT NULL,
        position bigint GENERATED ALWAYS AS IDENTITY,
        id text NOT NULL UNIQUE,
        envelope text NOT NULL,
        PRIMARY KEY (box, position)
    );
    CREATE FUNCTION bos_mail_deliver(_box text, _id text, _envelope text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        -- Positions must be committed in order, or a reader would pass over one.
        PERFORM pg_advisory_xact_lock(hashtext('bos_mail'), hashtext(_box));
        INSERT INTO bos_mail (box, id, envelope) VALUES (_box, _id, _envelope) ON CONFLICT DO NOTHING;
        PERFORM pg_notify('bos_mail', _box);
    END $$;
    """
]
_NEXT = "SELECT position, id, envelope FROM bos_mail WHERE box = %s AND position > %s ORDER BY position LIMIT 1"


async def open_mail(services: Services, dsn: str, takeover_seconds: float) -> "PostgresMailRoute":
    check_takeover(takeover_seconds, "exts.ep_mail_route.PostgresMailRoute")
    database = await database_of(services, dsn)
    await database.migrate("mail", _STEPS)
    return PostgresMailRoute(services, database, takeover_seconds)


class _Cursor:
    """How far an address has been read. Nothing is read ahead, since another node may take the address over."""

    def __init__(self) -> None:
        self.position = 0
        self.turn = asyncio.Lock()


class PostgresMailRoute(MailRoute):
    def __init__(self, services: Services, database: Database, takeover_seconds: float) -> None:
        self._services = services
        self._database = database
        self._link = Link(database, "mail", self._listen, patience=2 * _CHECK_SECONDS)
        self._news = cluster_news.News(database)
        self._leadership = Leadership(database, takeover_seconds)
        self._arrivals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._cursors: defaultdict[str, _Cursor] = defaultdict(_Cursor)
        self._cursors_of_leader: ContextVar[defaultdict[str, _Cursor]] = ContextVar("cursors")

    async def deliver(self, envelope: Envelope) -> None:
        row = [box := digest(envelope.recipient), os.urandom(16).hex(), encoded(envelope[:4], "Mail")]
        async with self._services.lock((_CHANNEL, box)):  # in the order of the calls, through an outage too
            await self._database.query("SELECT bos_mail_deliver(%s, %s, %s)", row)

    async def receive(self, address: str) -> Envelope:
        self._link.start()
        box = digest(address)
        cursor = self._cursors_of_leader.get(self._cursors)[box]
        async with cursor.turn:
            while True:
                arrival = self._arrivals.setdefault(box, asyncio.Event())
                reading = asyncio.create_task(self._database.query(_NEXT, [box, cursor.position]))
                try:  # a leader that is cut off must stop at once, and psycopg would wait for the silent server
                    rows = await asyncio.shield(reading)
                except StoreError:  # a long outage, of which the link warns
                    await asyncio.sleep(1)
                    continue
                finally:
                    reading.cancel()
                if rows:
                    cursor.position, envelope_id, text = rows[0]
                    return Envelope._make([*json.loads(text), envelope_id])
                await arrival.wait()

    async def acknowledge(self, address: str, envelope: Envelope) -> None:
        await self._database.query("DELETE FROM bos_mail WHERE id = %s AND box = %s", [envelope.id, digest(address)])

    def broadcast(self, news: Any) -> None:
        self._news.broadcast(news)

    def news(self) -> AsyncIterator[Any]:
        self._link.start()
        return self._news.read()

    async def lead(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        async def term() -> None:
            # Like a restart: what this node received in an earlier term, and nobody acknowledged, comes again.
            self._cursors_of_leader.set(defaultdict(_Cursor))
            await work()

        await self._leadership.lead(name, term)

    async def aclose(self) -> None:
        await asyncio.gather(self._leadership.aclose(), self._news.aclose(), self._link.aclose())

    async def _listen(self) -> None:
        await self._link.listen(_CHANNEL)
        await self._link.listen(cluster_news.CHANNEL)
        for box in list(self._arrivals):
            self._wake(box)
        self._news.set_listening(True)
        try:
            while True:
                await self._link.hear(_CHECK_SECONDS, self._on_notice)
                await self._link.ask("SELECT")
        finally:
            self._news.set_listening(False)

    def _on_notice(self, notice: Notify) -> None:
        (self._wake if notice.channel == _CHANNEL else self._news.on_notice)(notice.payload)

    def _wake(self, box: str) -> None:
        if arrival := self._arrivals.pop(box, None):
            arrival.set()
