"""While a node serves jobs: hear of new ones, show that it lives, recover the dead's, and drop old ones."""

import asyncio
import contextlib
import logging
import time
from typing import NamedTuple

from psycopg import Notify

from bos.core import StoreError
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.cluster_link import Link
from bos.exts.postgres.database import Database
from bos.exts.postgres.jobs_schema import CANCELLING, CHANNEL
from bos.exts.postgres.jobs_worker import RELEASE, Worker

logger = logging.getLogger(__name__)

_BEATS = 10
"""Heartbeats in the time of one takeover."""
_TRIM_SECONDS = 60
_TRIM_BATCH = 2000
_ORPHANS = """
    SELECT e.id, j.attempts FROM procrastinate_jobs e JOIN bos_jobs j ON j.engine_id = e.id
    WHERE e.status = 'doing' AND e.worker_id IS NULL
"""
_CUTOFF = """
    SELECT greatest(
        date_part('epoch', now()) - %s,
        (SELECT ended_at FROM bos_jobs WHERE ended_at IS NOT NULL ORDER BY ended_at DESC OFFSET %s LIMIT 1)
    )
"""
_TRIM = """
    DELETE FROM bos_jobs
    WHERE position = ANY(ARRAY(SELECT position FROM bos_jobs WHERE ended_at <= %s LIMIT %s FOR UPDATE SKIP LOCKED))
    RETURNING 1
"""


class Limits(NamedTuple):
    takeover_seconds: float
    max_crashes: int
    keep_days: float
    keep_jobs: int
    max_concurrency: int
    drain_timeout: float


class Upkeep:
    def __init__(self, database: Database, limits: Limits) -> None:
        self.workers: set[Worker] = set()
        self._database = database
        self._limits = limits
        # Not the pool, in which a heartbeat could wait behind slow queries.
        self._link = Link(database, "jobs", self._keep_watch, patience=max(limits.takeover_seconds / 2, 2))
        self._trimming: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._link.start()
        self._trimming = self._trimming or asyncio.create_task(self._trim())

    async def aclose(self) -> None:
        await end(self._trimming)
        await self._link.aclose()

    async def _keep_watch(self) -> None:
        takeover = self._limits.takeover_seconds
        await self._link.listen(CHANNEL)
        steady_since = last_beat = time.monotonic()
        while True:
            ids = [worker.id for worker in self.workers]
            await self._link.ask("SELECT procrastinate_update_heartbeat_v1(id) FROM unnest(%s::bigint[]) id", [ids])
            # Silence means death only if the server could have heard: so only while it has been hearing this node.
            if (now := time.monotonic()) - last_beat > takeover / 2:
                steady_since = now
            last_beat = now
            if now - steady_since >= takeover:
                await self._link.ask("SELECT procrastinate_prune_stalled_workers_v1(%s)", [float(takeover)])
            await self._recover()
            for worker in self.workers:
                worker.wake(check=True)
            await self._link.hear(takeover / _BEATS, self._on_notice)

    async def _recover(self) -> None:
        if orphans := await self._link.ask(_ORPHANS + " LIMIT 200"):
            logger.warning("Taking over %d job(s) of a node that has gone silent.", len(orphans))
        for engine_id, attempt in orphans:
            await self._link.ask(RELEASE, [engine_id, None, attempt, self._limits.max_crashes])

    def _on_notice(self, notice: Notify) -> None:
        for worker in self.workers:
            if worker.queue == notice.payload.removeprefix(CANCELLING):
                worker.wake(check=notice.payload.startswith(CANCELLING))

    async def _trim(self) -> None:
        while True:
            with contextlib.suppress(StoreError):  # an outage, of which the link warns
                kept = [self._limits.keep_days * 86400.0, self._limits.keep_jobs]
                [(cutoff,)] = await self._database.query(_CUTOFF, kept)
                while len(await self._database.query(_TRIM, [cutoff, _TRIM_BATCH])) == _TRIM_BATCH:
                    pass
            await asyncio.sleep(_TRIM_SECONDS)
