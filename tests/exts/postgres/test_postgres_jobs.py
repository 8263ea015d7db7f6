import asyncio
import logging
import time

import psycopg
import pytest

from bos import testing
from bos.core import BosError, ConfigError, StoreError
from bos.exts.postgres import database
from support.postgres_nodes import SERVICES, Nodes, soon


@pytest.fixture(scope="module")
def migrated_once(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def dsn(migrated_once):
    """One database, emptied after each test, since Procrastinate's migrations take longer than most tests."""
    yield migrated_once
    execute(migrated_once, "DELETE FROM bos_jobs; DELETE FROM procrastinate_jobs; DELETE FROM procrastinate_workers")


def execute(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class OnPostgres:
    extension = SERVICES
    name = "PostgresJobRunner"

    @pytest.fixture(autouse=True)
    def database(self, dsn):
        self.settings = {"dsn": dsn, "takeover_seconds": 0.5}


class TestRunnerContract(OnPostgres, testing.JobRunnerContract):
    pass


class TestQueueContract(OnPostgres, testing.JobQueueContract):
    pass


def cluster(dsn):
    return Nodes("job_runner", "PostgresJobRunner", dsn)


def serve(queue, handler, kind="work"):
    return queue.serve(kind, handler, concurrency=4, stopping=asyncio.Event())


async def echo(job):
    return job.payload


async def ended(queue, job_id):
    async with asyncio.timeout(15):
        while not (job := await queue.job(job_id)).ended_at:
            await asyncio.sleep(0.01)
    return job


class Held:
    """A handler that logs, and holds the job `first` until it is let through."""

    def __init__(self):
        self.log, self.through = asyncio.Queue(), asyncio.Event()

    async def __call__(self, job):
        self.log.put_nowait(f"{job.id} {job.attempts}")
        try:
            if job.id == "first":
                await self.through.wait()
        except asyncio.CancelledError:
            self.log.put_nowait("cancelled")
            raise
        return job.attempts

    async def next(self):
        return await soon(self.log.get())


async def two_of_one_lock(queue):
    for name in "first", "second":
        await queue.enqueue("work", job_id=name, lock="chat")


async def test_any_text_and_json_are_kept_and_never_logged(dsn, caplog):
    caplog.set_level(logging.DEBUG)
    awkward = "confidential \0 \ud800" + "é" * 9000
    async with cluster(dsn) as node:
        queue = await node()
        node.start(serve(queue, echo, awkward))
        await queue.enqueue(awkward, payload := {awkward: 1, "a": [1e400, 10**30]}, job_id=awkward, lock=awkward)
        job = await ended(queue, awkward)
        assert (job.id, job.kind, job.payload, list(job.result)) == (awkward, awkward, payload, list(payload))
    assert "confidential" not in caplog.text


async def test_bad_input_is_refused(dsn):
    async with cluster(dsn) as node:
        queue = await node()
        for bad in {"payload": object()}, {"run_at": 1, "lock": "a"}, {"run_at": float("nan")}, {"run_at": 1e15}:
            with pytest.raises(BosError, match=next(iter(bad))):
                await queue.enqueue("work", **bad)
        assert await queue.jobs() == []
        for key in "takeover_seconds", "keep_jobs":
            with pytest.raises(ConfigError, match=f"PostgresJobRunner.{key} must be"):
                await node(**{key: 0})


async def test_whatever_a_handler_does_its_job_ends_and_frees_the_lock(dsn):
    async def work(job):
        if job.id == "exit":
            raise SystemExit(1)
        if job.id == "cancel":
            raise asyncio.CancelledError
        return object() if job.id == "object" else job.id

    async with cluster(dsn) as node:
        queue = await node()
        execute(dsn, """ALTER TABLE bos_jobs ADD CONSTRAINT refusal CHECK (result <> '"refused"')""")
        node.callback(execute, dsn, "ALTER TABLE bos_jobs DROP CONSTRAINT refusal")
        node.start(serve(queue, work))
        errors = {"exit": "SystemExit", "cancel": "Cancelled", "object": "plain JSON", "refused": "not be stored"}
        for name, error in errors.items():
            job = await ended(queue, await queue.enqueue("work", job_id=name, lock="chat"))
            assert job.state == "failed"
            assert error in job.error


async def test_work_is_pushed_in_order_across_nodes_and_kinds(dsn):
    seen = []

    async def work(job):
        seen.append(job.payload)

    async with cluster(dsn) as node:
        queues = [await node(takeover_seconds=3600) for _ in "ab"]  # so no heartbeat looks for work
        for queue, kind in zip(queues, "ab", strict=True):
            node.start(serve(queue, work, kind))
        ids = await asyncio.gather(*(queues[0].enqueue("ab"[n % 2], n, lock="chat") for n in range(30)))
        await ended(queues[0], ids[-1])
        await ended(queues[0], await queues[0].enqueue("b", 30, run_at=time.time() + 0.05))
    assert seen == list(range(31))


@pytest.mark.parametrize("answer", [b"bos_job_enqueue", b'"first"', b"bos_job_finish"])
async def test_a_commit_that_goes_unanswered_neither_repeats_nor_blocks_a_job(postgres_server, dsn, answer):
    async with cluster(dsn) as node:
        line, held = await node.line(postgres_server), Held()
        queue = await node(dsn=line.dsn, takeover_seconds=3600)
        held.through.set()
        line.lose_answer = answer
        await two_of_one_lock(queue)
        node.start(serve(queue, held))
        assert [(await held.next()).split()[0] for _ in range(2)] == ["first", "second"]
        assert line.lose_answer is None
        assert (await ended(queue, "first")).state == "succeeded"


async def test_a_restart_takes_no_job_from_a_living_node_and_loses_no_outcome(postgres_server, dsn, caplog):
    async with cluster(dsn) as node:
        line, held, other = await node.line(postgres_server), Held(), Held()
        slow, quick = await node(dsn=line.dsn, takeover_seconds=1), await node(takeover_seconds=1)
        await two_of_one_lock(quick)
        node.start(serve(slow, held))
        assert await held.next() == "first 1"
        other.log = held.log
        node.start(serve(quick, other))
        line.passing.clear()
        execute(dsn, "UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 hour'")  # a long outage
        await asyncio.to_thread(postgres_server.halt)
        held.through.set()
        enqueuing = node.start(quick.enqueue("work", job_id="third", lock="chat"))
        await asyncio.to_thread(postgres_server.start)
        await soon(enqueuing)
        await asyncio.sleep(0.2)  # the quick node is back first, and sees an old heartbeat
        line.passing.set()
        assert [await held.next(), await held.next()] == ["second 1", "third 1"]
        assert (await quick.job("first")).result == 1
    assert len([each for each in caplog.records if each.name.startswith("bos")]) <= 2


async def test_enqueue_gives_up_on_a_long_outage(postgres_server, dsn, monkeypatch):
    monkeypatch.setattr(database, "OUTAGE_SECONDS", 1e-9)
    async with cluster(dsn) as node:
        line = await node.line(postgres_server)
        queue = await node(dsn=line.dsn)
        line.lose_answer = b"bos_job_enqueue"
        with pytest.raises(StoreError, match="Check that the server runs"):
            await queue.enqueue("work")


async def test_a_silent_nodes_job_is_taken_over_and_it_stops_when_it_hears_of_that(postgres_server, dsn):
    async with cluster(dsn) as node:
        line, old, new = await node.line(postgres_server), Held(), Held()
        silent, other = await node(dsn=line.dsn), await node()
        await two_of_one_lock(other)
        node.start(serve(silent, old))
        assert await old.next() == "first 1"
        line.passing.clear()
        serving = node.start(serve(other, new))
        assert await new.next() == "first 2"
        line.passing.set()
        assert await old.next() == "cancelled"
        serving.cancel()
        old.through.set()
        assert [await old.next(), await old.next()] == ["first 3", "second 1"]


async def test_a_job_that_keeps_killing_its_node_is_given_up_and_its_neighbour_is_not(dsn):
    beside = asyncio.Event()

    async def work(job):
        if job.id == "first":
            await beside.wait()
            execute(dsn, "DELETE FROM procrastinate_workers")  # as the others do for a dead node
        elif job.id == "neighbour":
            beside.set()
            await asyncio.sleep(0.2)
        if job.id == "first":
            await asyncio.Event().wait()

    async with cluster(dsn) as node:
        queue = await node(max_crashes=2)
        await two_of_one_lock(queue)
        await queue.enqueue("work", job_id="neighbour")
        node.start(serve(queue, work))
        assert "died 2 times" in (await ended(queue, "first")).error
        assert [(await ended(queue, name)).state for name in ("second", "neighbour")] == ["succeeded"] * 2


@pytest.mark.parametrize("limit", [{"keep_jobs": 1}, {"keep_days": 1}])
async def test_only_old_ended_jobs_are_dropped(dsn, limit):
    async with cluster(dsn) as node:
        queue = await node(**limit)
        for name in "waiting", "old", "new":
            await queue.enqueue("idle", job_id=name)
        await queue.cancel("old")
        execute(dsn, "UPDATE bos_jobs SET created_at = 1, ended_at = ended_at - 2 * 86400")
        await queue.cancel("new")
        node.start(serve(queue, echo))
        async with asyncio.timeout(15):
            while await queue.job("old"):
                await asyncio.sleep(0.01)
        assert [job.id for job in await queue.jobs()] == ["new", "waiting"]


async def test_nodes_start_together_on_an_empty_database_and_kinds_share_connections(postgres_server):
    async with cluster(dsn := postgres_server.new_database()) as node:
        config = {"harness": {"job_runner": "PostgresJobRunner"}}

        async def start():
            async with testing.IsolatedApp(SERVICES, config=config, env={"BOS_POSTGRES_DSN": dsn}) as app:
                return await (await app.services.get("job_runner")).jobs()

        assert await asyncio.gather(start(), start(), start()) == [[]] * 3
        queue = await node(dsn=f"{dsn}?application_name=counted")
        for kind in "abcdefgh":
            node.start(serve(queue, echo, kind))
        for kind in "abcdefgh":
            await ended(queue, await queue.enqueue(kind))
        [(count,)] = execute(dsn, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'counted'")
        assert count <= database.POOL_SIZE + 1
