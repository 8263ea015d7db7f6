"""What a job runner provides if its jobs outlast the process. Queued runs, schedules and rules need such a one."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from bos.core.contract import JobRunner
from bos.core.errors import ConfigError, ExtensionError
from bos.core.services import Services

JobState: TypeAlias = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_LAST_TIME = 253402300799  # the end of the year 9999


class Job(NamedTuple):
    """A job of a `JobQueue`, as it stood when it was read."""

    id: str
    kind: str
    payload: Any
    state: JobState
    attempts: int
    """How often it has started."""
    created_at: float
    """Seconds since the epoch, like the other times."""
    run_at: float
    ended_at: float | None = None
    result: Any = None
    error: str | None = None
    retries: int = 0
    """How often `retry` has queued it. By this a handler tells starting afresh from going on after a cut-off."""


class JobQueue(JobRunner):
    """A job runner whose jobs outlast the process. A subclass inherits `enqueue` and `serve`, and writes the rest."""

    async def enqueue(
        self,
        kind: str,
        payload: Any = None,
        *,
        job_id: str | None = None,
        run_at: float = 0,
        lock: str | None = None,
        chat_id: str | None = None,
    ) -> str:
        """Store a job for whichever process serves `kind`, and return its id.

        If a job with `job_id` is known, in any state, nothing is added. Jobs with the same `lock` run one at a time, in
        the order in which they came. A job has `run_at` or `lock`, and not both. `chat_id` names the chat whose
        text it holds, for `forget_chat`.
        """
        if run_at and lock is not None:
            raise ExtensionError("A job has `run_at` or `lock`, and not both. Leave one out.")
        if not 0 <= run_at <= _LAST_TIME:
            raise ExtensionError(f"A job's `run_at` is in seconds since the epoch, which {run_at} cannot be.")
        job_id = job_id or os.urandom(8).hex()
        await self.store_job(job_id, kind, payload, run_at, lock, chat_id)
        return job_id

    async def serve(
        self, kind: str, handler: Callable[[Job], Awaitable[Any]], *, concurrency: int, stopping: asyncio.Event
    ) -> None:
        """Run jobs until `stopping` is set and those under way have ended. What `handler` returns is the result.

        One that raises has failed. One that is cut off, because this call is cancelled or its process dies, is queued
        again, ahead of the others with its lock.
        """
        if concurrency < 1:
            raise ExtensionError(f"The concurrency of {kind!r} jobs must be 1 or more.")
        await self.run_jobs(kind, handler, concurrency, stopping)

    @abstractmethod
    async def store_job(
        self, job_id: str, kind: str, payload: Any, run_at: float, lock: str | None, chat_id: str | None
    ) -> None:
        """What `enqueue` does, once it has checked its arguments."""

    @abstractmethod
    async def run_jobs(
        self, kind: str, handler: Callable[[Job], Awaitable[Any]], concurrency: int, stopping: asyncio.Event
    ) -> None:
        """What `serve` does, once it has checked its arguments."""

    @abstractmethod
    async def job(self, job_id: str) -> Job | None: ...

    @abstractmethod
    async def jobs(self, *, kinds: Sequence[str] = (), states: Sequence[JobState] = (), limit: int = 50) -> list[Job]:
        """The newest first. An empty filter lets all through."""

    @abstractmethod
    async def retry(self, job_id: str) -> bool:
        """Queue a failed or cancelled job again. False for any other."""

    @abstractmethod
    async def cancel(self, job_id: str) -> bool:
        """Cancel a queued job, or a running one's handler in whichever process. False if it has ended."""

    @abstractmethod
    async def forget_chat(self, chat_id: str) -> None:
        """Remove the chat's jobs: now if they have ended, and else when they end."""


async def job_queue(services: Services) -> JobQueue:
    """The app's job runner. Raises `ConfigError` unless it is a `JobQueue`."""
    if not isinstance(runner := await services.get("job_runner"), JobQueue):
        name = services.harness["job_runner"]
        raise ConfigError(f"{name} does not keep its jobs: it is no JobQueue. Choose another [harness] job_runner.")
    return runner
