"""Background jobs as tasks of the app's event loop."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any

from bos.core import (
    ConfigError,
    ExtensionError,
    Job,
    JobQueue,
    JobState,
    Services,
    describe_exception,
    ep_job_runner,
)

if TYPE_CHECKING:
    from bos.exts.jobs.stored import StoredJobs

logger = logging.getLogger(__name__)


@ep_job_runner(name="InProcJobRunner")
class InProcJobRunner(JobQueue):
    """Runs jobs with no server. Submitted ones end with the process, and enqueued ones are kept in SQLite."""

    def __init__(self, services: Services, max_concurrency: int = 4, drain_timeout: float = 60) -> None:
        if max_concurrency < 1:
            raise ConfigError("exts.ep_job_runner.InProcJobRunner.max_concurrency must be 1 or more.")
        self._services = services
        self._slots = asyncio.Semaphore(max_concurrency)
        self._drain_timeout = drain_timeout
        self._jobs: set[asyncio.Task[None]] = set()
        self._closed = False

    async def start_job(self, kind: str, payload: Any) -> str:
        if self._closed:
            raise ExtensionError(f"A {kind!r} job came after the app closed. Submit it while the app is open.")
        job_id = os.urandom(8).hex()
        job = asyncio.create_task(self._run(kind, job_id, payload))
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job_id

    async def drain(self) -> None:
        while self._jobs:  # a job may submit another
            await asyncio.wait(self._jobs)

    async def store_job(
        self, job_id: str, kind: str, payload: Any, run_at: float, lock: str | None, chat_id: str | None
    ) -> None:
        await self._stored().add(job_id, kind, payload, run_at, lock, chat_id)

    async def run_jobs(
        self, kind: str, handler: Callable[[Job], Awaitable[Any]], concurrency: int, stopping: asyncio.Event
    ) -> None:
        await self._stored().serve(kind, handler, concurrency, stopping)

    async def job(self, job_id: str) -> Job | None:
        return await self._stored().job(job_id)

    async def jobs(self, *, kinds: Sequence[str] = (), states: Sequence[JobState] = (), limit: int = 50) -> list[Job]:
        return await self._stored().jobs(kinds, states, limit)

    async def retry(self, job_id: str) -> bool:
        return await self._stored().retry(job_id)

    async def cancel(self, job_id: str) -> bool:
        return await self._stored().cancel(job_id)

    async def forget_chat(self, chat_id: str) -> None:
        await self._stored().forget_chat(chat_id)

    def _stored(self) -> "StoredJobs":
        from bos.exts.jobs.stored import StoredJobs  # SQLite is imported only by those who use it

        return StoredJobs(self._services)

    async def aclose(self) -> None:
        try:
            await asyncio.wait_for(self.drain(), self._drain_timeout)
        except TimeoutError:
            logger.warning(
                "Cancelled %d unfinished job(s) on exit. To wait longer, raise "
                "exts.ep_job_runner.InProcJobRunner.drain_timeout.",
                len(self._jobs),
            )
        finally:
            self._closed = True
            for job in self._jobs:
                job.cancel()
            if self._jobs:
                await asyncio.wait(self._jobs, timeout=5)  # time to clean up, but not to ignore the cancellation

    async def _run(self, kind: str, job_id: str, payload: Any) -> None:
        async with self._slots:
            try:
                await self.handlers[kind](payload)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
                logger.error("The %r job %s failed: %s", kind, job_id, describe_exception(error))
