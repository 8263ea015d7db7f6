"""Runs the jobs of one kind that Procrastinate hands out.

Procrastinate's own `Worker` does not fit: it stops when the server restarts, takes a connection for each kind, finds
the next job of a lock only by polling, and logs payloads.
"""

import asyncio
import contextlib
import json
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import psycopg

from bos.core import Job, JobState, Services, StoreError, describe_exception
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.database import Connection, Database
from bos.exts.postgres.values import digest, encoded

logger = logging.getLogger(__name__)

Handler: TypeAlias = Callable[[Job], Awaitable[Any]]
_Outcome: TypeAlias = tuple[JobState, str, str | None]
"""A state, the result as JSON, and an error."""
COLUMNS = ", ".join(Job._fields)
RELEASE = "SELECT bos_job_release(%s, %s, %s, %s)"

_START = f"SELECT due, engine_id, crashes, {COLUMNS} FROM (SELECT due, (job).* FROM bos_job_start(%s, %s)) started"
_HELD = """
    SELECT e.id, j.attempts, e.abort_requested FROM procrastinate_workers w
    LEFT JOIN procrastinate_jobs e ON e.worker_id = w.id AND e.status = 'doing'
    LEFT JOIN bos_jobs j ON j.engine_id = e.id WHERE w.id = %s
"""
_FINISH = "SELECT bos_job_finish(%s, %s, %s, %s, %s, %s)"
_TRIAL = "UPDATE bos_jobs SET is_on_trial = true WHERE key = %s AND attempts = %s"
_LEAVE_SECONDS = 5
_PAUSE_SECONDS = 0.2


def as_job(row: Sequence[Any]) -> Job:
    job = Job._make(row)
    return job._replace(**{key: json.loads(getattr(job, key)) for key in ("id", "kind", "payload", "result", "error")})


class _Claim(NamedTuple):
    engine_id: int
    worker: int | None
    attempt: int


class _Run:
    handling: asyncio.Task[_Outcome]
    recording: asyncio.Task[None]

    def __init__(self) -> None:
        self.is_stopped = False
        self.is_cancelled = False
        """By a user, and so not to run again."""

    def stop(self) -> None:
        if not self.is_stopped:  # a second cancellation would cut its cleaning up short
            self.handling.cancel()
        self.is_stopped = True


class Worker:
    def __init__(self, services: Services, database: Database, kind: str, handler: Handler, max_crashes: int) -> None:
        self.id: int | None = None
        self.queue = digest(kind)
        self._services = services
        self._database = database
        self._handler = handler
        self._max_crashes = max_crashes
        self._runs: dict[_Claim, _Run] = {}
        self._woken = asyncio.Event()
        self._must_check = True
        self._may_have_work = True
        self._due = math.inf
        self._quiet_until = -math.inf

    def wake(self, *, check: bool = False) -> None:
        self._must_check |= check
        self._may_have_work = True
        self._woken.set()

    async def serve(self, concurrency: int, stopping: asyncio.Event) -> None:
        stop = asyncio.ensure_future(stopping.wait())
        dispatch = asyncio.create_task(self._dispatch(concurrency, stopping))
        try:
            await asyncio.wait([stop, dispatch], return_when=asyncio.FIRST_COMPLETED)
            self._woken.set()
            while not dispatch.done():
                if handling := self._handling():
                    await asyncio.wait(handling)
                await asyncio.wait([dispatch], timeout=_LEAVE_SECONDS)
                if not (dispatch.done() or self._handling()):
                    return  # the server is away
            dispatch.result()
        finally:
            await end(stop, dispatch)
            await self._leave()

    def _handling(self) -> list[asyncio.Task[_Outcome]]:
        return [run.handling for run in self._runs.values() if not run.handling.done()]

    async def _dispatch(self, concurrency: int, stopping: asyncio.Event) -> None:
        """The only task that claims jobs, so that a check never meets a claim that is on its way."""
        while self._runs or not stopping.is_set():
            self._woken.clear()
            try:
                if self._must_check:
                    await self._check()
                if self._may_have_work and len(self._runs) < concurrency and not stopping.is_set():
                    await self._start_one()
                    continue
            except StoreError as error:
                self._warn(error)
                self.wake(check=True)
                await asyncio.sleep(_PAUSE_SECONDS)
            try:
                async with asyncio.timeout(None if self._due == math.inf else self._due - time.monotonic()):
                    await self._woken.wait()
            except TimeoutError:
                self._due, self._may_have_work = math.inf, True

    async def _start_one(self) -> None:
        self._may_have_work, tries = False, 0

        async def start(connection: Connection) -> Any:
            nonlocal tries
            if (tries := tries + 1) > 1:  # the first may have claimed a job, whose place no later one must take
                return None
            return await (await connection.execute(_START, [self.queue, self.id], binary=True)).fetchone()

        if (row := await self._database.run(start)) is None:
            return self.wake(check=True)
        due, engine_id, crashes, *fields = row
        if engine_id is None:
            self._due = math.inf if due is None else time.monotonic() + due
            return None
        job = as_job(fields)
        claim = _Claim(engine_id, self.id, job.attempts)
        run = self._runs[claim] = _Run()
        is_suspect = crashes >= max(self._max_crashes - 1, 1)
        run.handling = asyncio.create_task(self._put_on_trial(job, run) if is_suspect else self._handle(job, run))
        run.recording = asyncio.create_task(self._record(claim, run))
        self._may_have_work = True
        await asyncio.sleep(0)  # the handler starts before the next claim is sent
        return None

    async def _check(self) -> None:
        """Make what runs here agree with what the database says that this worker holds."""
        self._must_check = False
        runs = dict(self._runs)
        rows = await self._database.query(_HELD, [self.id])
        held = {_Claim(engine_id, self.id, attempt): abort for engine_id, attempt, abort in rows if engine_id}
        for claim, run in runs.items():
            run.is_cancelled = held.get(claim, False)
            if run.is_cancelled or claim not in held:
                run.stop()
        for claim in held.keys() - runs.keys():  # the answer to its claim was lost
            await self._database.query(RELEASE, [*claim, self._max_crashes])
        if not rows:
            if self.id is not None:
                logger.warning("This node was silent for too long, so the others have taken over its jobs.")
            [(self.id,)] = await self._database.query("SELECT * FROM procrastinate_register_worker_v1()")

    async def _put_on_trial(self, job: Job, run: _Run) -> _Outcome:
        """Jobs that crashed together take their last chance one at a time, so that only the cause is given up."""
        async with self._services.lock(_TRIAL):
            with contextlib.suppress(StoreError):  # then it gets one more chance
                await self._database.query(_TRIAL, [digest(job.id), job.attempts])
            return await self._handle(job, run)

    async def _handle(self, job: Job, run: _Run) -> _Outcome:
        try:
            return "succeeded", encoded(await self._handler(job), "A job's result"), None
        except (Exception, SystemExit, asyncio.CancelledError) as error:  # noqa: BLE001 - someone else's code
            if run.is_stopped:
                raise asyncio.CancelledError from None
            secrets = self._services.secrets
            reason = secrets.redact(secrets.redact_known(describe_exception(error)))
            logger.error("The %r job %s failed: %s", job.kind, job.id, reason)
            return "failed", "null", reason

    async def _record(self, claim: _Claim, run: _Run) -> None:
        try:
            await asyncio.wait([handling := run.handling])
            if handling.cancelled() and not run.is_cancelled:
                return
            state, result, error = ("cancelled", "null", None) if handling.cancelled() else handling.result()
            await self._finish(claim, state, result, error)
        finally:
            del self._runs[claim]
            self._woken.set()

    async def _finish(self, claim: _Claim, state: JobState, result: str, error: str | None) -> None:
        async def finish(connection: Connection) -> None:
            try:
                await connection.execute(_FINISH, [*claim, state, result, json.dumps(error)])
            except psycopg.Error as refusal:
                if connection.closed or (refusal.sqlstate or "").startswith(("40", "57")):  # these pass
                    raise
                reason = f"Its outcome could not be stored. {self._database.error(refusal)}"
                await connection.execute(_FINISH, [*claim, "failed", "null", json.dumps(reason)])

        while True:  # however long an outage lasts, the outcome waits for its end: the job must not run again
            try:
                return await self._database.run(finish)
            except StoreError as problem:
                self._warn(problem)
                await asyncio.sleep(_PAUSE_SECONDS)

    def _warn(self, problem: StoreError) -> None:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            logger.warning("Jobs are waiting. %s", problem)

    async def _leave(self) -> None:
        """Hand back what was cut off. If that fails, the other nodes take it over as they would after a crash."""
        runs = list(self._runs.values())
        for run in runs:
            run.stop()
        tasks = [run.recording for run in runs]
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=_LEAVE_SECONDS)
            with contextlib.suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_LEAVE_SECONDS / 2):
                    for engine_id, attempt, _ in await self._database.query(_HELD, [self.id]):
                        await self._database.query(RELEASE, [engine_id, self.id, attempt, None])
                    await self._database.query("SELECT procrastinate_unregister_worker_v1(%s)", [self.id])
        finally:
            await end(*tasks)
