"""Queued runs and schedules, with two gateways on one database."""

import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from bos.core import StoreError, job_queue
from bos.exts.automation import schedules
from bos.exts.automation.jobs import cancel_job, list_jobs, retry_job
from bos.exts.automation.runs import RUN, enqueue_run
from bos.gateway import Gateway
from bos.sdk import Workspace
from support.commands import write
from support.gateways import MODEL, gateway
from support.model_server import says
from support.unattended import EXTENSION, ended
from support.waiting import eventually

HARNESS = {"chat_store": "PostgresChatStore", "mail_route": "PostgresMailRoute", "job_runner": "PostgresJobRunner"}


@pytest.fixture(autouse=True)
def _database(dsn, monkeypatch):
    monkeypatch.setenv("BOS_POSTGRES_DSN", dsn)


@asynccontextmanager
async def node(name):
    write(f"{name}/.bos/extensions/parts.py", EXTENSION)
    async with Gateway(Workspace({**MODEL, "harness": HARNESS}, f"{name}/.bos")) as gateway:
        gateway.drain_seconds = 0
        yield gateway.current.app.services


async def test_a_run_moves_to_another_node_and_can_be_cancelled_and_retried(server):
    hang = says(calls=[("Hang", {})])
    server.script(says(calls=[("Count", {})]), hang, "Moved.", hang, "Retried.")
    async with node("a") as a:
        job_id = await enqueue_run(a, "Go", surface="nanite")
        await eventually(Path("hanging").exists)
    async with node("b") as b, node("c") as c:
        assert ((await ended(b, job_id)).result, Path("count").read_text()) == ("Moved.", "x")
        job_id = await enqueue_run(b, "Go", surface="nanite")
        await eventually(Path("hanging").exists)
        await cancel_job(c, job_id)
        await eventually(lambda: not Path("hanging").exists())
        await ended(c, job_id)
        await retry_job(c, job_id)
        assert (await ended(b, job_id)).result == "Retried."


async def test_cancelling_a_run_whose_node_died_stops_its_turn(server):
    server.script(says(calls=[("Hang", {})]))
    write(".bos/extensions/parts.py", EXTENSION)
    async with gateway({"harness": HARNESS}) as client:
        runtime = client.gateway.current
        services = runtime.app.services
        # What the death leaves: the run waits for a node, and its turn has found one already.
        job_id = await (await job_queue(services)).enqueue(RUN, {"chat_id": "c"}, run_at=time.time() + 3600)
        ticket = await runtime.submit("c", "Go", message_id=job_id)
        await eventually(Path("hanging").exists)
        await cancel_job(services, job_id)
        await eventually(lambda: not Path("hanging").exists())
        await runtime.withdraw(ticket)
        assert ticket.outcome.result()["cancelled"]


async def test_a_node_without_its_database_says_so(server, monkeypatch):
    async def fail(*args, **kwargs):
        raise StoreError("It is away.")

    async with gateway({"harness": HARNESS}) as client:
        queue = await job_queue(client.gateway.current.app.services)
        with monkeypatch.context() as outage:
            outage.setattr(queue, "job", fail)
            outage.setattr(queue, "enqueue", fail)
            assert "database is down" in (await client.get("/api/status")).json()["warnings"][-1]
            assert (await client.post("/v1/sessions/c/nanite", json={"prompt": "Go"})).status_code == 503
        assert "database is down" not in (await client.get("/api/status")).text


async def test_a_schedule_made_on_one_node_fires_once(server, monkeypatch):
    server.script("Fired.")
    async with node("a") as a, node("b") as b:
        schedule = await schedules.new_schedule(a, {"name": "yearly", "cron": "0 0 1 1 *", "prompt": "Go"})
        with monkeypatch.context() as earlier:
            earlier.setattr(schedules, "time", type("Clock", (), {"time": lambda: time.time() - 367 * 86400}))
            await schedules.save(a, schedule)
        (row,) = await eventually(lambda: list_jobs(b, state="succeeded", kind=None, limit=5))
        assert (row["result"], len(server.requests)) == ("Fired.", 1)
        assert [each["name"] for each in await schedules.list_schedules(b)] == ["yearly"]
