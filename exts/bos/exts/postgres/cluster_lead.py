"""Work that one node does at a time. Each name is an advisory lock, and one connection holds them all."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from bos.exts.postgres.cancelling import end
from bos.exts.postgres.cluster_link import Link
from bos.exts.postgres.database import Database
from bos.exts.postgres.values import digest

_CHECK_SECONDS = 0.25


class Leadership:
    def __init__(self, database: Database, takeover_seconds: float) -> None:
        self._takeover = takeover_seconds
        # A node gives up on a silent server well before the server gives up on a silent node.
        self._link = Link(database, "leadership", self._hold_locks, patience=takeover_seconds / 3)
        self._turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)  # a session can take its own lock again
        self._wanted: dict[int, asyncio.Future[asyncio.Future[None]]] = {}
        self._held: dict[int, asyncio.Future[None]] = {}
        """Each future is done once its lock is lost."""

    async def lead(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        key = int(digest(name)[:15], 16)
        self._link.start()
        async with self._turns[key]:
            try:
                while True:
                    self._wanted[key] = asyncio.get_running_loop().create_future()
                    if not (lost := await self._wanted[key]).done():
                        await _until(lost, work)
            finally:
                del self._wanted[key]

    async def aclose(self) -> None:
        await self._link.aclose()

    async def _hold_locks(self) -> None:
        limit = str(int(self._takeover * 1000))
        await self._link.ask("SELECT set_config('idle_session_timeout', %s, false)", [limit])
        try:
            while True:
                await self._settle()
                await self._link.hear(min(_CHECK_SECONDS, self._takeover / 10))
        finally:
            while self._held:
                self._held.popitem()[1].set_result(None)

    async def _settle(self) -> None:
        for key in self._held.keys() - self._wanted.keys():
            if key not in self._wanted:
                del self._held[key]
                await self._link.ask("SELECT pg_advisory_unlock(%s)", [key])
        waiting = [key for key, grant in self._wanted.items() if not grant.done() and key not in self._held]
        # With nothing to take, this is the check that the server is there.
        taking = "SELECT key FROM unnest(%s::bigint[]) key WHERE pg_try_advisory_lock(key)"
        for (key,) in await self._link.ask(taking, [waiting]):
            self._held[key] = asyncio.get_running_loop().create_future()
        for key, grant in self._wanted.items():
            if key in self._held and not grant.done():
                grant.set_result(self._held[key])


async def _until(lost: asyncio.Future[None], work: Callable[[], Awaitable[object]]) -> None:
    task: asyncio.Future[Any] = asyncio.ensure_future(work())
    try:
        await asyncio.wait([task, lost], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
            await asyncio.shield(lost)
    finally:
        await end(task)
