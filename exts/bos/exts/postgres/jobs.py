"""A job runner whose queue several machines share."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_args

from bos.core import ConfigError, Job, JobQueue, JobState, Services
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.cluster_link import check_takeover
from bos.exts.postgres.database import Database, database_of
from bos.exts.postgres.jobs_schema import migrate
from bos.exts.postgres.jobs_upkeep import Limits, Upkeep
from bos.exts.postgres.jobs_worker import COLUMNS, Handler, Worker, as_job
from bos.exts.postgres.values import digest, encoded

_TABLE = "exts.ep_job_runner.PostgresJobRunner"
# The newest of each kind and state come straight from an index, however many there are.
_NEWEST = f"""
    SELECT {COLUMNS} FROM bos_jobs WHERE position = ANY(ARRAY(
        SELECT position FROM unnest(%(states)s::text[]) s, unnest(%(queues)s::text[]) q, LATERAL (
            SELECT position FROM bos_jobs WHERE {{}} ORDER BY {{}} position DESC LIMIT %(limit)s
        ) newest ORDER BY position DESC LIMIT %(limit)s
    )) ORDER BY position DESC
"""
# As a range, a filter leaves the planner no index to choose but the one in that order.
_NEWEST_OF_ANY_KIND = _NEWEST.format("state BETWEEN s AND s", "state DESC,")
_NEWEST_OF_KINDS = _NEWEST.format("queue BETWEEN q AND q AND state = s", "queue DESC,")


async def open_jobs(services: Services, dsn: str, limits: Limits) -> "PostgresJobRunner":
    check_takeover(limits.takeover_seconds, _TABLE)
    for name, value in limits._asdict().items():
        if not value > 0:
            raise ConfigError(f"{_TABLE}.{name} must be more than 0.")
    database = await database_of(services, dsn)
    await migrate(database)
    return PostgresJobRunner(services, database, limits)


class PostgresJobRunner(JobQueue):
    is_shared = True

    def __init__(self, services: Services, database: Database, limits: Limits) -> None:
        self._services = services
        self._database = database
        self._limits = limits
        self._upkeep = Upkeep(database, limits)
        self._serving: list[asyncio.Task[None]] = []
        self._closing = asyncio.Event()

    async def store_job(
        self, job_id: str, kind: str, payload: Any, run_at: float, lock: str | None, chat_id: str | None
    ) -> None:
        keys = [digest(job_id), digest(kind), None if lock is None else digest(lock)]
        row = [*keys, json.dumps(job_id), json.dumps(kind), encoded(payload, "A job's payload"), float(run_at) or None]
        row.append(None if chat_id is None else digest(chat_id))
        # In the order of the calls, through an outage too.
        async with self._services.lock((_TABLE, keys[2] or keys[0])):
            await self._database.query("SELECT bos_job_enqueue(%s, %s, %s, %s, %s, %s, %s, %s)", row)

    async def run_jobs(self, kind: str, handler: Handler, concurrency: int, stopping: asyncio.Event) -> None:
        worker = Worker(self._services, self._database, kind, handler, self._limits.max_crashes)
        self._upkeep.workers.add(worker)
        self._upkeep.start()
        try:
            await worker.serve(concurrency, stopping)
        finally:
            self._upkeep.workers.discard(worker)

    async def job(self, job_id: str) -> Job | None:
        rows = await self._database.query(f"SELECT {COLUMNS} FROM bos_jobs WHERE key = %s", [digest(job_id)])
        return as_job(rows[0]) if rows else None

    async def jobs(self, *, kinds: Sequence[str] = (), states: Sequence[JobState] = (), limit: int = 50) -> list[Job]:
        filters = {
            "queues": [digest(kind) for kind in set(kinds)] or [""],
            "states": list(set(states or get_args(JobState))),
            "limit": max(limit, 0),
        }
        rows = await self._database.query(_NEWEST_OF_KINDS if kinds else _NEWEST_OF_ANY_KIND, filters)
        return [as_job(row) for row in rows]

    async def retry(self, job_id: str) -> bool:
        return bool((await self._database.query("SELECT bos_job_retry(%s)", [digest(job_id)]))[0][0])

    async def cancel(self, job_id: str) -> bool:
        return bool((await self._database.query("SELECT bos_job_cancel(%s)", [digest(job_id)]))[0][0])

    async def forget_chat(self, chat_id: str) -> None:
        await self._database.query("UPDATE bos_jobs SET is_forgotten = true WHERE chat = %s", [digest(chat_id)])

    def register(self, kind: str, handler: Callable[[Any], Awaitable[object]]) -> None:
        async def handle(job: Job) -> None:
            await self.handlers[kind](job.payload)

        if kind not in self.handlers:
            serving = self.serve(kind, handle, concurrency=self._limits.max_concurrency, stopping=self._closing)
            self._serving.append(asyncio.create_task(serving))
        super().register(kind, handler)

    async def start_job(self, kind: str, payload: Any) -> str:
        return await self.enqueue(kind, payload)

    async def drain(self) -> None:
        """Wait for the jobs of the registered kinds, whichever node submitted or runs them."""
        while self.handlers and await self.jobs(kinds=list(self.handlers), states=["queued", "running"], limit=1):
            await asyncio.sleep(0.05)

    async def aclose(self) -> None:
        """Jobs that have not started are left to the other nodes, or to the next start."""
        self._closing.set()
        try:
            if self._serving:
                await asyncio.wait(self._serving, timeout=self._limits.drain_timeout)
        finally:
            await end(*self._serving)
            await self._upkeep.aclose()
