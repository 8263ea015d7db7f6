import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from bos.core import ExtensionError, StoreError, job_queue
from bos.exts.jobs import stored, table
from bos.testing import IsolatedApp, JobQueueContract


class TestInProcJobQueue(JobQueueContract):
    extension = "bos.exts.jobs.in_process"
    name = "InProcJobRunner"


@pytest.fixture
async def app():
    async with IsolatedApp("bos.exts.jobs.in_process") as app:
        yield app


def edit(app, statement):
    with closing(sqlite3.connect(app.bos_dir / "jobs/queue/jobs.db")) as db, db:
        db.execute(statement)


async def serve_one(queue):
    stopping = asyncio.Event()

    async def work(job):
        stopping.set()

    await asyncio.wait_for(queue.serve("work", work, concurrency=1, stopping=stopping), 10)


async def test_the_file_is_made_by_the_first_job_and_is_private_and_versioned(app):
    queue = await job_queue(app.services)
    assert (await queue.jobs(), await queue.cancel("a"), (app.bos_dir / "jobs").exists()) == ([], False, False)
    with pytest.raises(ExtensionError, match="plain JSON"):
        await queue.enqueue("work", {1, 2})
    with pytest.raises(ExtensionError, match="not both"):
        await queue.enqueue("work", run_at=1, lock="a")
    for impossible in float("nan"), time.time() * 1000:
        with pytest.raises(ExtensionError, match="in seconds since the epoch"):
            await queue.enqueue("work", run_at=impossible)
    with pytest.raises(ExtensionError, match="must be 1 or more"):
        await asyncio.wait_for(queue.serve("work", print, concurrency=0, stopping=asyncio.Event()), 5)
    await queue.enqueue("work")
    assert (app.bos_dir / "jobs/queue/jobs.db").stat().st_mode & 0o077 == 0
    edit(app, "PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="newer BOS"):
        await queue.jobs()


async def test_a_job_that_keeps_killing_its_process_is_given_up(app):
    queue = await job_queue(app.services)
    await queue.enqueue("work", job_id="killer")
    states = []
    for _ in range(5):
        edit(app, "UPDATE jobs SET state = 'running', worker = 'gone'")
        states.append((job := await queue.job("killer")).state)
    assert states == [*["queued"] * 4, "failed"]
    assert "died 5 times" in job.error


async def test_only_ended_jobs_that_are_both_old_and_many_are_dropped(app, monkeypatch):
    monkeypatch.setattr(table, "KEPT_JOBS", 2)
    queue = await job_queue(app.services)
    for name in "old", "recent", "waiting", "among the newest":
        await queue.enqueue("other", job_id=name)
        if name != "waiting":
            await queue.cancel(name)
    edit(app, "UPDATE jobs SET ended_at = ended_at - 90000 WHERE id != 'recent'")
    await queue.enqueue("work", job_id="last")
    await serve_one(queue)
    assert [job.id for job in await queue.jobs()] == ["last", "among the newest", "waiting", "recent"]


async def test_a_job_starts_when_the_clock_jumps_past_its_time(app, monkeypatch):
    monkeypatch.setattr(stored, "LONGEST_WAIT", 0.02)
    queue = await job_queue(app.services)
    await queue.enqueue("work", job_id="tomorrow", run_at=(due := time.time() + 86400))
    server = asyncio.create_task(serve_one(queue))
    await asyncio.sleep(0.05)
    monkeypatch.setattr(time, "time", lambda: due)
    await server
    assert (await queue.job("tomorrow")).state == "succeeded"


async def test_an_idle_worker_does_not_look_at_the_queue(app, monkeypatch):
    monkeypatch.setattr(stored, "LONGEST_WAIT", 0.001)
    claims, claim = [], table.claim
    monkeypatch.setattr(table, "claim", lambda *arguments: claims.append(1) or claim(*arguments))
    queue = await job_queue(app.services)
    await queue.enqueue("other")
    server = asyncio.create_task(serve_one(queue))
    await asyncio.sleep(0.1)
    assert len(claims) <= 1
    await queue.enqueue("work")
    await server
