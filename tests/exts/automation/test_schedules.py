import asyncio
import time
from contextlib import asynccontextmanager
from datetime import datetime

import pytest
import tomlkit

from bos.core import ConfigError, job_queue
from bos.exts.automation import schedules
from bos.exts.automation.jobs import cancel_job, list_jobs
from bos.exts.automation.runs import enqueue_run
from bos.exts.automation.ticking import serve_schedules
from bos.exts.automation.timing import next_time
from bos.exts.jobs import stored
from bos.sdk import BosApp
from support.commands import boscli, write
from support.model_server import says
from support.unattended import WITH_BOARD, ended, working, workspace
from support.waiting import eventually

HOURLY = {"name": "hourly", "cron": "0 * * * *", "prompt": "Go"}


def config(*jobs):
    return {"options": {"automation": {"jobs": list(jobs)}}}


@pytest.fixture
def clock(monkeypatch):
    """Sets the time of day, which is 08:30 UTC at first."""

    def set_to(text):
        now = datetime.fromisoformat(f"2040-01-01T{text}Z").timestamp()
        monkeypatch.setattr(time, "time", lambda: now)

    monkeypatch.setattr(stored, "LONGEST_WAIT", 0.01)
    set_to("08:30")
    return set_to


@asynccontextmanager
async def node(*jobs):
    """Serves schedules, and leaves their runs in the queue."""
    async with BosApp(workspace(config(*jobs))) as app:
        task = asyncio.create_task(serve_schedules(app.services, stopping := asyncio.Event()))
        try:
            yield app.services
        finally:
            stopping.set()
            await task


async def runs_once_waiting_for(services, hour):
    """The times of the runs, once every tick before that hour has been dealt with."""
    queue = await job_queue(services)

    async def settled():
        ticks = await queue.jobs(kinds=["schedule_tick"], states=["queued", "running"])
        return {time.gmtime(tick.run_at).tm_hour for tick in ticks} == {hour}

    await eventually(settled)
    return [row["id"][-5:-1] for row in reversed(await list_jobs(services, state=None, kind=None, limit=5))]


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-28T00:00+01:00", ["28 03:00+0200", "29 02:30+0200"]),
        ("15,45 2 * * *", "2027-03-28T00:00+01:00", ["28 03:00+0200", "29 02:15+0200"]),
        ("30 2 * * *", "2027-10-31T00:00+02:00", ["31 02:30+0200", "01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+0100"]),
        ("30 * * * *", "2027-10-31T02:00+02:00", ["31 02:30+0200", "31 02:30+0100", "31 03:30+0100"]),
        ("30 * * * *", "2027-03-28T01:00+01:00", ["28 01:30+0100", "28 03:30+0200"]),
    ],
)
def test_daylight_saving_gaps_and_repeats(cron, start, expected):
    due = datetime.fromisoformat(start)
    for text in expected:
        assert f"{(due := next_time(cron, 'Europe/Paris', due.timestamp())):%d %H:%M%z}" == text


async def test_a_schedule_fires_once_across_nodes_and_restarts_and_never_overlaps(clock):
    async with node(HOURLY) as services, node(HOURLY):
        assert await runs_once_waiting_for(services, 9) == []
        clock("09:00")
        assert await runs_once_waiting_for(services, 10) == ["0900"]
        clock("10:00")
        assert await runs_once_waiting_for(services, 11) == ["0900"]
        await cancel_job(services, "hourly-20400101T0900Z")
    clock("08:59")
    async with node(HOURLY) as services:
        clock("09:00")
        assert await runs_once_waiting_for(services, 11) == ["0900"]
        clock("11:00")
        assert await runs_once_waiting_for(services, 12) == ["0900", "1100"]


@pytest.mark.parametrize(
    ("catch_up", "back_at", "runs"), [(True, "12:30", ["0900"]), (False, "12:30", []), (False, "12:04", ["1200"])]
)
async def test_runs_missed_while_down(clock, catch_up, back_at, runs):
    async with node({**HOURLY, "catch_up": catch_up}):
        pass
    clock(back_at)
    async with node({**HOURLY, "catch_up": catch_up}) as services:
        assert await runs_once_waiting_for(services, 13) == runs


async def test_edits_to_the_config_and_at_run_time_take_effect(clock):
    async with node(HOURLY, {**HOURLY, "name": "removed"}) as services:
        for name in "deleted", "made":
            await schedules.save(services, await schedules.new_schedule(services, {**HOURLY, "name": name}))
        await schedules.save(services, await schedules.changed_schedule(services, "made", {"cron": "10 * * * *"}))
        await schedules.delete_schedule(services, "deleted")
        with pytest.raises(ConfigError, match="comes from the config"):
            await schedules.delete_schedule(services, "hourly")
        with pytest.raises(ConfigError, match="already"):
            await schedules.new_schedule(services, HOURLY)
        (tick, *_) = await list_jobs(services, state="queued", kind="schedule_tick", limit=1)
        with pytest.raises(ConfigError, match="belongs to a schedule"):
            await cancel_job(services, tick["id"])
    async with node(changed := {**HOURLY, "cron": "20 * * * *"}):
        pass
    clock("09:25")
    async with node({**changed, "prompt": "Another"}) as services:
        assert await runs_once_waiting_for(services, 10) == ["0910", "0920"]
        assert [row["name"] for row in await schedules.list_schedules(services)] == ["hourly", "made"]


async def test_an_agent_schedules_with_approval_for_its_channel_and_the_run_cannot(server, clock, monkeypatch):
    def create(name):
        return says(calls=[("Schedule", {"action": "create", **HOURLY, "name": name})])

    def last_result():
        return server.requests[-1].body["messages"][-1]["content"]

    server.script(create("denied"), "No.", create("one"), "Made.", create("child"), "Tried.", create("two"), "Full.")
    async with BosApp(workspace()) as app:
        await app.agent().run("chat", "Every hour")
    assert "nobody to ask" in last_result()
    async with working({**WITH_BOARD, "permissions": {"allowed_tools": ["Schedule"]}}) as runtime:
        services = runtime.app.services
        await (await runtime.submit("board:7", "Every hour", metadata={"surface": "channel:board"})).outcome
        clock("09:00")
        job = await ended(services, "one-20400101T0900Z")
        assert (job.payload["channel_chat"], job.payload["metadata"]["surface"]) == ("7", "schedule")
        assert "cannot change schedules" in last_result()
        monkeypatch.setattr(schedules, "MAX_SCHEDULES", 1)
        await (await runtime.submit("chat", "Another")).outcome
        assert "1 schedules already" in last_result()
        assert [row["name"] for row in await schedules.list_schedules(services)] == ["one"]


async def test_a_runner_that_keeps_no_jobs_troubles_only_those_who_queue(server):
    runner = """
        from bos.core import ep_job_runner

        @ep_job_runner(name="Plain")
        class Plain:
            def register(self, kind, handler): ...
            async def submit(self, kind, payload=None): ...
            async def drain(self): ...
    """
    write(".bos/extensions/runner.py", runner)
    server.script("Hello.")
    async with working({"harness": {"job_runner": "Plain"}}) as runtime:
        await (await runtime.submit("chat", "Hello")).outcome
        with pytest.raises(ConfigError, match="no JobQueue"):
            await enqueue_run(runtime.app.services, "Go", surface="nanite")
        assert not runtime.app.registry.warnings


def test_doctor_names_each_job_that_cannot_run():
    mistakes = {
        "bad minute": {"cron": "61 * * * *"},
        "five fields": {"cron": "* * * * * *"},
        "never due": {"cron": "0 0 */31 2 mon#5"},
        "'Europe/Paris'?": {"timezone": "Europe/Pariss"},
        "no timezone '../x'": {"timezone": "../x"},
        "no actor 'nobody'": {"actor": "nobody"},
        "no channel 'tg'": {"channel": "tg", "channel_chat": 1},
    }
    jobs = [{**HOURLY, **changes, "name": f"job{at}"} for at, changes in enumerate(mistakes.values())]
    done = boscli("doctor", "-c", write(".bos/config.toml", tomlkit.dumps(config(*jobs, HOURLY, HOURLY))))
    lines = done.stdout.splitlines()
    for at, words in enumerate(mistakes):
        assert any(f"'job{at}' will not run" in line and words in line for line in lines), done.stdout
    assert (done.returncode, "Another has its name" in done.stdout) == (1, True)
