"""The contract of an `ep_job_runner` that is also a `JobQueue`. Each test needs an empty queue."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from bos.core import Job, JobQueue, JobState
from bos.testing.contracts import dying
from bos.testing.contracts.base import (
    AWKWARD_JSON,
    AWKWARD_NAMES,
    MOMENT,
    Contract,
    check,
    is_still_waiting,
    running,
    until,
)


class _Gate:
    """A handler that holds each job until it is let through."""

    def __init__(self) -> None:
        self.started: asyncio.Queue[Job] = asyncio.Queue()
        self.cancelled = asyncio.Event()
        self.through: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def __call__(self, job: Job) -> str:
        self.started.put_nowait(job)
        try:
            await self.through[job.id].wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        return "through"


async def _line_up(queue: JobQueue, job_ids: Iterable[str]) -> None:
    for job_id in job_ids:
        await queue.enqueue("work", job_id=job_id, lock="one")


async def _echo(job: Job) -> Any:
    return job.payload


class JobQueueContract(Contract):
    """Tests that any `JobQueue` must pass."""

    point = "ep_job_runner"

    @check
    async def test_a_job_outlasts_its_app_and_is_served_by_kind(self) -> None:
        async with self._service() as queue:
            assert isinstance(queue, JobQueue), "it must be a subclass of JobQueue"
            assert await queue.job("unknown") is None, "job() must return None for an unknown id"
            job_id, other = await queue.enqueue("work", AWKWARD_JSON), await queue.enqueue("other")
        async with self._service() as queue:
            job = await self._in_state(queue, job_id, "queued")
            assert (job.kind, job.attempts, job.ended_at) == ("work", 0, None), "a new job has not started or ended"
            assert abs(job.created_at - time.time()) < 600, "times must be seconds since the epoch"
            async with self._serving(queue, _echo):
                job = await self._in_state(queue, job_id, "succeeded")
            assert job.payload == job.result == AWKWARD_JSON, "payloads and results must be kept unchanged"
            assert (job.attempts, job.error, bool(job.ended_at)) == (1, None, True), "it must have run once, and ended"
            assert (await self._in_state(queue, other, "queued")).payload is None, "no payload must be None"

    @check
    async def test_a_known_id_adds_nothing(self) -> None:
        async with self._service() as queue, self._service() as other:
            for name in AWKWARD_NAMES:
                ids = await asyncio.gather(*(each.enqueue("idle", name, job_id=name) for each in (queue, other)))
                assert set(ids) == {name}, "enqueue() must return the id that it was given"
            assert len(await queue.jobs()) == len(AWKWARD_NAMES), "each id must make exactly one job"
            await queue.cancel("name")
            await queue.enqueue("work", "first", job_id="done")
            async with self._serving(queue, _echo):
                await self._in_state(queue, "done", "succeeded")
            for name, state in ("name", "cancelled"), ("done", "succeeded"), ("7", "queued"):
                await queue.enqueue("work", "second", job_id=name)
                job = await queue.job(name)
                assert (job.state, job.payload == "second") == (state, False), f"a {state} job's id must add nothing"

    @check
    async def test_servers_share_the_jobs_and_run_each_once(self) -> None:
        seen = []

        async def work(job: Job) -> None:
            seen.append(job.id)

        async with (
            self._service() as queue,
            self._service() as other,
            self._serving(queue, work),
            self._serving(other, work),
        ):
            ids = [await queue.enqueue("work") for _ in range(12)]
            for job_id in ids:
                await self._in_state(queue, job_id, "succeeded")
        assert sorted(seen) == sorted(set(ids)) == sorted(ids), "each job must get its own id, and run once"

    @check
    async def test_a_job_waits_for_its_time(self) -> None:
        gate = _Gate()
        async with self._service() as queue, self._serving(queue, gate):
            await queue.enqueue("work", job_id="far", run_at=time.time() + 3600)
            await queue.enqueue("work", job_id="near", run_at=(due := time.time() + MOMENT))
            job = await self._next(gate, "near", "a job must start when it is due")
            assert time.time() > due - 0.01, "a job must not start before run_at"
            assert abs(job.run_at - due) < 0.01, "a job must have its run_at"
            await queue.enqueue("work", job_id="past", run_at=time.time() - 3600)
            await self._next(gate, "past", "a job whose time has passed must start")

    @check
    async def test_jobs_with_one_lock_run_one_at_a_time_in_order(self) -> None:
        gate = _Gate()
        async with self._service() as queue, self._service() as other:
            await _line_up(queue, "cab")
            async with self._serving(queue, gate), self._serving(other, gate):
                await self._next(gate, "c", "the first job with a lock must start first")
                await queue.enqueue("work", job_id="free", lock="another")
                await self._next(gate, "free", "a lock must hold up its own jobs, and no others")
                await queue.cancel("a")
                await self._none_starts(gate, "jobs with one lock must run one at a time")
                gate.through["c"].set()
                await self._next(gate, "b", "the next job with the lock must start")

    @check
    async def test_concurrency_is_bounded_and_stopping_waits_for_running_jobs(self) -> None:
        gate, stopping = _Gate(), asyncio.Event()
        async with self._service() as queue, self._serving(queue, gate, 2, stopping) as server:
            for name in "ab":
                await queue.enqueue("work", job_id=name)
                await self._next(gate, name, "as many jobs as `concurrency` must run at once")
            await queue.enqueue("work", job_id="c")
            await self._none_starts(gate, "no more jobs than `concurrency` may run at once")
            stopping.set()
            assert await is_still_waiting(server), "serve() must wait for the jobs under way"
            for name in "ab":
                gate.through[name].set()
            await self._soon(server, "serve() must return once `stopping` is set and its jobs have ended")
            states = [(await queue.job(name)).state for name in "abc"]
            assert states == ["succeeded", "succeeded", "queued"], "after `stopping`, jobs must end and none start"

    @check
    async def test_a_job_that_raises_has_failed_and_can_be_retried(self) -> None:
        async def work(job: Job) -> int:
            if job.attempts == 1:
                raise RuntimeError("This job fails on purpose.")
            return job.attempts

        async with self._service() as queue, self._service() as other, self._serving(queue, work):
            job = await self._in_state(queue, await queue.enqueue("work"), "failed")
            assert "fails on purpose" in (job.error or ""), "a failed job must have its error"
            assert not await other.cancel(job.id), "cancel() must return False for a job that has ended"
            assert await other.retry(job.id), "retry() must return True for a failed job"
            job = await self._in_state(queue, job.id, "succeeded")
            assert (job.result, job.error) == (2, None), "a retry must count as an attempt, and clear the error"
            assert job.retries == 1, "`Job.retries` must count each retry() that returned True"
            for job_id in job.id, "unknown", await queue.enqueue("idle"):
                assert not await queue.retry(job_id), "retry() must return False unless it failed or was cancelled"
            for job_id in job.id, "unknown":
                assert not await queue.cancel(job_id), "cancel() must return False unless it is queued or running"

    @check
    async def test_a_forgotten_chats_jobs_go_once_they_have_ended(self) -> None:
        gate = _Gate()
        async with self._service() as queue:
            for name, chat_id in ("ended", "c"), ("waiting", "c"), ("other", "d"):
                await queue.enqueue("idle", job_id=name, chat_id=chat_id)
            for name in "ended", "other":
                await queue.cancel(name)
            await queue.enqueue("work", job_id="running", lock="one", chat_id="c")
            await queue.enqueue("work", job_id="next", lock="one")
            async with self._serving(queue, gate, 1):
                await self._next(gate, "running", "a queued job must start")
                await queue.forget_chat("c")
                assert not await queue.job("ended"), "forget_chat() must remove the jobs that have ended"
                assert await queue.cancel("waiting"), "forget_chat() must leave a queued job to run"
                gate.through["running"].set()
                await self._next(gate, "next", "a forgotten job must free its lock")
                left = {job.id for job in await queue.jobs()}
                assert left == {"other", "next"}, (
                    "forget_chat() must remove that chat's jobs as they end, and no others"
                )
                gate.through["next"].set()

    @check
    async def test_cancelling_reaches_a_queued_job_and_a_running_one(self) -> None:
        gate = _Gate()
        async with self._service() as queue, self._service() as other:
            await _line_up(queue, "abc")
            assert await other.cancel("a"), "cancel() must return True for a queued job"
            async with self._serving(queue, gate, 1):
                await self._next(gate, "b", "a cancelled job must not start")
                await self._in_state(other, "b", "running")
                assert not await other.retry("b"), "retry() must return False for a running job"
                assert await other.cancel("b"), "cancel() must return True for a running job"
                await self._soon(gate.cancelled.wait(), "cancel() must cancel the handler, in whichever app")
                await self._in_state(queue, "b", "cancelled")
                await self._next(gate, "c", "a cancelled job must give up its lock")
                gate.through["c"].set()
                assert await other.retry("b"), "retry() must return True for a cancelled job"
                await self._next(gate, "b", "a cancelled job must run again after retry()")

    @check
    async def test_a_job_whose_server_is_cancelled_is_queued_again_first(self) -> None:
        gate = _Gate()
        async with self._service() as queue:
            await _line_up(queue, "ab")
            async with self._serving(queue, gate):
                await self._next(gate, "a", "a job must start")
            assert gate.cancelled.is_set(), "cancelling serve() must cancel its handlers"
        await self._expect_a_again()

    @check
    async def test_a_job_whose_process_dies_is_queued_again_first(self) -> None:
        async with self._service() as queue:
            await _line_up(queue, "ab")
        assert await dying.serve_and_die(self, "work"), "another process must be able to serve the job"
        await self._expect_a_again()

    @check
    async def test_listing_is_newest_first_and_filtered(self) -> None:
        async with self._service() as queue:

            async def listed(**filters: Any) -> str:
                return "".join(job.id for job in await queue.jobs(**filters))

            assert await listed() == "", "a new queue must have no jobs"
            for name, kind in zip("badc", "xyxz", strict=True):
                await queue.enqueue(kind, job_id=name)
            await queue.cancel("b")
            assert (await listed(), await listed(limit=2)) == ("cdab", "cd"), "jobs() must give the newest first"
            assert await listed(kinds=["x", "y"]) == "dab", "jobs() must filter by kind"
            assert await listed(states=["cancelled", "failed"], limit=1) == "b", "jobs() must filter, and then limit"
            assert await listed(kinds=["x"], states=["queued"]) == "d", "jobs() must apply both filters"

    async def _expect_a_again(self) -> None:
        gate = _Gate()
        async with self._service() as queue, self._serving(queue, gate):
            job = await self._next(gate, "a", "a job that was cut off must run again, ahead of others with its lock")
            assert (job.attempts, job.retries) == (2, 0), "`attempts` must count each start, and `retries` must not"
            gate.through["a"].set()
            await self._next(gate, "b", "the next job with the lock must follow")

    @asynccontextmanager
    async def _serving(
        self,
        queue: JobQueue,
        handler: Callable[[Job], Awaitable[Any]],
        concurrency: int = 4,
        stopping: asyncio.Event | None = None,
    ) -> AsyncIterator[asyncio.Future[None]]:
        serve = queue.serve("work", handler, concurrency=concurrency, stopping=stopping or asyncio.Event())
        async with running(serve) as server:
            yield server
            if server.done():
                server.result()
            server.cancel()
            await self._soon(asyncio.wait([server]), "serve() must end when it is cancelled")

    async def _next(self, gate: _Gate, job_id: str, complaint: str) -> Job:
        job = await self._soon(gate.started.get(), complaint)
        assert job.id == job_id, complaint
        return job

    async def _none_starts(self, gate: _Gate, complaint: str) -> None:
        async with running(gate.started.get()) as start:
            assert await is_still_waiting(start), complaint

    async def _in_state(self, queue: JobQueue, job_id: str, state: JobState) -> Job:
        async def reached() -> Job | None:
            job = await queue.job(job_id)
            return job if job and job.state == state else None

        return await self._soon(until(reached), f"the job must be {state} by now")
