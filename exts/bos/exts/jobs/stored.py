"""Jobs that outlast the process, for one machine."""

import asyncio
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from sqlite3 import Connection
from typing import Any, TypeVar

from bos.core import (
    ExtensionError,
    Job,
    JobState,
    Services,
    StoreError,
    clean_text,
    describe_exception,
    run_in_thread,
)
from bos.exts.jobs import bells, table

logger = logging.getLogger(__name__)

T = TypeVar("T")
Handler = Callable[[Job], Awaitable[Any]]

# Timers ignore the machine's sleep and changes to its clock, so a wait for a time of day is taken in steps.
LONGEST_WAIT = 60.0
_CLEANUP_SECONDS = 3


class StoredJobs:
    def __init__(self, services: Services) -> None:
        self.secrets = services.secrets
        self.folder = services.bos_dir / "jobs/queue"
        self._turn = services.lock(StoredJobs)  # SQLite's own way to wait is to sleep

    async def add(
        self, job_id: str, kind: str, payload: Any, run_at: float, lock: str | None, chat_id: str | None
    ) -> None:
        row = (
            clean_text(job_id),
            kind,
            _encoded(payload, "payload"),
            run_at,
            lock and clean_text(lock),
            chat_id and clean_text(chat_id),
        )
        await self.transact(lambda db: table.add(db, *row), create=True, ring=True)

    async def serve(self, kind: str, handler: Handler, concurrency: int, stopping: asyncio.Event) -> None:
        await _Worker(self, kind, handler).serve(concurrency, stopping)

    async def job(self, job_id: str) -> Job | None:
        return await self.transact(lambda db: table.find(db, clean_text(job_id)))

    async def jobs(self, kinds: Sequence[str], states: Sequence[JobState], limit: int) -> list[Job]:
        return await self.transact(lambda db: table.newest(db, kinds, states, limit)) or []

    async def retry(self, job_id: str) -> bool:
        return bool(await self.transact(lambda db: table.retry(db, clean_text(job_id)), ring=True))

    async def cancel(self, job_id: str) -> bool:
        return bool(await self.transact(lambda db: table.cancel(db, clean_text(job_id)), ring=True))

    async def forget_chat(self, chat_id: str) -> None:
        await self.transact(lambda db: table.forget_chat(db, clean_text(chat_id)))

    async def transact(self, work: Callable[[Connection], T], *, create: bool = False, ring: bool = False) -> T | None:
        """None if no job was ever stored."""

        def blocking() -> T | None:
            with table.SCHEMA.transaction(self.folder / "jobs.db", write=True, create=create) as db:
                if db is None:
                    return None
                recovered = table.recover(db, partial(bells.is_alive, self.folder))
                outcome = work(db)
            if ring or recovered:
                bells.ring_all(self.folder)
            return outcome

        async with self._turn:
            return await run_in_thread(blocking)


class _Worker:
    """One call of `serve`."""

    def __init__(self, store: StoredJobs, kind: str, handler: Handler) -> None:
        self._store, self._kind, self._handler = store, kind, handler
        self._id = os.urandom(8).hex()
        self._news = asyncio.Event()
        self._running: dict[str, asyncio.Task[tuple[str, str | None]]] = {}

    async def serve(self, concurrency: int, stopping: asyncio.Event) -> None:
        with bells.listening(self._store.folder, self._id, self._news.set):
            stop = asyncio.create_task(stopping.wait())
            stop.add_done_callback(lambda _: self._news.set())
            try:
                while True:
                    self._news.clear()
                    await self._store_outcomes()
                    if stopping.is_set() and not self._running:
                        return
                    next_due = await self._take(0 if stopping.is_set() else concurrency - len(self._running))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(next_due and min(next_due - time.time(), LONGEST_WAIT)):
                            await self._news.wait()
            except BaseException:
                await self._give_back()
                raise
            finally:
                stop.cancel()

    async def _take(self, room: int) -> float | None:
        todo = await self._store.transact(lambda db: table.claim(db, self._id, self._kind, room)) or table.Round()
        for job in todo.start:
            task = self._running[job.id] = asyncio.create_task(self._run(job))
            task.add_done_callback(lambda _: self._news.set())
        for job_id in todo.stop:
            if not self._running[job_id].cancelling():  # a second time would cut its clean-up short
                self._running[job_id].cancel()
        return todo.next_due

    async def _run(self, job: Job) -> tuple[str, str | None]:
        try:
            return _encoded(await self._handler(job), "result"), None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
            text = clean_text(self._store.secrets.redact(describe_exception(error)))
            logger.error("The %r job %s failed: %s", job.kind, job.id, text)
            return "null", text

    async def _store_outcomes(self) -> None:
        ended = {
            job_id: ("null", "Its handler was cancelled.") if task.cancelled() else task.result()
            for job_id, task in self._running.items()
            if task.done()
        }
        if ended:
            await self._store.transact(lambda db: table.end(db, self._id, ended), ring=True)
            for job_id in ended:
                del self._running[job_id]

    async def _give_back(self) -> None:
        if cut_off := [task for task in self._running.values() if task.cancel()]:
            await asyncio.wait(cut_off, timeout=_CLEANUP_SECONDS)
        self._running = {job_id: task for job_id, task in self._running.items() if task not in cut_off}
        with suppress(StoreError):  # then they are found later, as those of a dead worker
            await self._store_outcomes()
            await self._store.transact(lambda db: table.release(db, self._id), ring=True)


def _encoded(value: Any, name: str) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ExtensionError(f"A job's {name} must be plain JSON: {error}.") from None
