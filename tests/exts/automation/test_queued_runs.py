import json
import os
import threading
from pathlib import Path

import pytest

from bos.core import ConfigError, run_in_thread
from bos.exts.automation.jobs import cancel_job, list_jobs, retry_job, show_job
from bos.exts.automation.runs import enqueue_run
from bos.exts.ledger.listing import list_runs
from bos.sdk import BosApp
from support.commands import boscli
from support.gateways import gateway
from support.mcp_serving import CONFIG, configure, connected, text_of
from support.model_server import Reply, fails, says
from support.unattended import WITH_BOARD, ended, working, workspace
from support.waiting import eventually

HANG = says(calls=[("Hang", {})])


async def test_a_run_is_redacted_obeys_permissions_and_is_delivered_and_recorded(server, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", secret := "a-long-secret-value")
    server.script(says(calls=[("WriteFile", {"path": "new.txt", "content": "x"})]), f"Not done. {secret}")
    async with working(WITH_BOARD) as runtime:
        services = runtime.app.services
        where = {"channel": "board", "channel_chat": "7", "metadata": {"note": secret, "rule": "r"}}
        job = await ended(services, await enqueue_run(services, f"@main Use {secret}", surface="nanite", **where))
        assert (job.state, job.result.startswith("Not done.")) == ("succeeded", True)
        await eventually(lambda: os.path.exists("board") and Path("board").read_text() == f"7: {job.result}\n")
        (call,) = (await show_job(services, job.id))["failed_calls"]
        (row,) = (await list_runs(services))["runs"]
        first = (await services.chat_store.read(job.payload["chat_id"]))[0]
    assert (call["tool"], "nobody to ask" in call["error"], os.path.exists("new.txt")) == ("WriteFile", True, False)
    assert (row["surface"], row["run_id"], first["metadata"]["rule"]) == ("nanite", job.id, "r")
    assert first["llm_message"]["content"].startswith("@main Use")
    assert secret.encode() not in Path(".bos/jobs/queue/jobs.db").read_bytes()


async def test_a_budget_stops_a_run_and_the_channel_is_told(server):
    server.script(says(calls=[("Count", {})]))
    async with working({**WITH_BOARD, "options": {"session_budget": {"max_input_tokens": 5}}}) as runtime:
        services = runtime.app.services
        job = await ended(services, await enqueue_run(services, "Go", surface="x", chat_id="board:7", channel="board"))
        assert (job.state, "max_input_tokens" in job.error) == ("failed", True)
        await eventually(lambda: os.path.exists("board") and Path("board").read_text() == f"7: Error: {job.error}\n")


async def test_runs_past_the_limit_wait(server):
    server.script(HANG, "Second.")
    async with working({"options": {"automation": {"concurrent_runs": 1}}}) as runtime:
        services = runtime.app.services
        first, second = [await enqueue_run(services, "Go", surface="nanite") for _ in range(2)]
        await eventually(Path("hanging").exists)
        assert (await show_job(services, second))["state"] == "queued"
        await cancel_job(services, first)
        assert (await ended(services, second)).result == "Second."


async def test_a_run_goes_on_after_a_stop_without_repeating_finished_calls(server):
    server.script(says(calls=[("Count", {})]), HANG, "Done.")
    async with working() as runtime:
        job_id = await enqueue_run(runtime.app.services, "Go", surface="nanite")
        await eventually(Path("hanging").exists)
    async with working() as runtime:
        job = await ended(runtime.app.services, job_id)
    assert (job.result, job.attempts, Path("count").read_text()) == ("Done.", 2, "x")
    roles = [message["role"] for message in server.requests[-1].body["messages"]]
    assert (roles.count("user"), roles.count("tool")) == (1, 2)


async def test_cancel_stops_the_turn_and_each_retry_runs_again(server):
    server.script(HANG, *[fails(401)] * 4, "Done.")
    async with working() as runtime:
        services = runtime.app.services
        job_id = await enqueue_run(services, "Go", surface="nanite")
        await eventually(Path("hanging").exists)
        assert (await cancel_job(services, job_id))["state"] == "cancelled"
        await eventually(lambda: not Path("hanging").exists())
        for state in [*["failed"] * 4, "succeeded"]:  # more often than a turn may be resumed
            await retry_job(services, job_id)
            assert (await ended(services, job_id)).state == state
        for operation in retry_job, cancel_job:
            with pytest.raises(ConfigError, match="is succeeded"):
                await operation(services, job_id)


async def test_cancelling_a_run_spares_the_turn_that_it_waits_behind(server):
    server.script(Reply([go := threading.Event(), *says("Mine.").parts]))
    async with working() as runtime:
        services = runtime.app.services
        ticket = await runtime.submit("chat", "Hello")
        job_id = await enqueue_run(services, "Go", surface="nanite", chat_id="chat")
        await eventually(lambda: runtime.load() == {"running": 1, "waiting": 1})
        await cancel_job(services, job_id)
        await ended(services, await enqueue_run(services, "Other", surface="nanite"))  # so the cancel has been seen
        go.set()
        assert (await ticket.outcome)["text"] == "Mine."
        await eventually(lambda: not any(runtime.load().values()))
    assert len(server.requests) == 2


async def test_a_run_waits_for_room_in_a_full_chat(server, monkeypatch):
    monkeypatch.setattr("bos.exts.automation.runs.BUSY_SECONDS", 0.01)
    server.script(HANG, "Done.")
    async with working() as runtime:
        services = runtime.app.services
        await runtime.submit("chat", "Hello")
        await eventually(Path("hanging").exists)
        for _ in range(32):
            await runtime.submit("chat", "Hello", durable=False)
        job_id = await enqueue_run(services, "Go", surface="nanite", chat_id="chat")
        await eventually(lambda: list_jobs(services, state="running", kind=None, limit=1))
        await runtime.cancel("chat")
        assert (await ended(services, job_id)).result == "Done."


async def test_what_could_not_run_is_not_queued():
    mistakes = {
        "prompt is empty": {"prompt": " "},
        "is over 1,000,000": {"prompt": "x" * 1_000_001},
        "Did you mean 'main'": {"actor": "mian"},
        "Did you mean 'board'": {"channel": "bord", "channel_chat": "1"},
        "both channel and channel_chat": {"channel": "board"},
        "chat's id": {"chat_id": ""},
    }
    async with BosApp(workspace(WITH_BOARD)) as app:
        for words, arguments in mistakes.items():
            with pytest.raises(ConfigError, match=words):
                await enqueue_run(app.services, **{"prompt": "Go", "surface": "x", **arguments})
        assert await list_jobs(app.services, state=None, kind=None, limit=5) == []


async def test_http_mcp_and_the_cli_reach_the_same_queue(server):
    server.script("By HTTP.", "By MCP.", "By \x1b[2Jcommand.")
    tools = ["bos_nanite_enqueue", *(f"bos_schedule_{verb}" for verb in ("list", "create", "update", "delete"))]
    configure(tools, '[permissions]\nallowed_tools = ["bos_schedule_*"]\n[agent.defaults]\nmodel = "openai/m"')
    config = "-c", CONFIG
    async with gateway(workspace) as client, connected(*config) as mcp:
        services = client.gateway.current.app.services
        response = await client.post("/v1/sessions/a/b/nanite", json={"prompt": "Go"})
        assert (response.status_code, response.json()["chat_id"]) == (202, "a/b")
        await ended(services, job_id := response.json()["job_id"])
        assert (await client.get(f"/v1/jobs/{job_id}")).json()["result"] == "By HTTP."
        assert (await client.get("/v1/jobs/none")).status_code == 404
        assert (await client.post("/v1/sessions/a/nanite", json={"prompt": ""})).status_code == 400

        queued = json.loads(await text_of(mcp, "bos_nanite_enqueue", prompt="Go", session_id="a/b"))
        assert (await ended(services, queued["job_id"])).result == "By MCP."
        await text_of(mcp, "bos_schedule_create", name="n", cron="0 0 29 2 *", prompt="Go", catch_up=False)
        await text_of(mcp, "bos_schedule_update", name="n", timezone="Asia/Tokyo")
        (row,) = json.loads(await text_of(mcp, "bos_schedule_list"))
        assert (row["next_run_at"][4:], row["catch_up"]) == ("-02-29T00:00:00+09:00", False)
        await text_of(mcp, "bos_schedule_delete", name="n")

        job_id = (await run_in_thread(boscli, "nanite", "run", *config, "--no-start", "-", input="Go")).stdout.strip()
        await ended(services, job_id)
    assert "By \\x1b[2Jcommand." in boscli("jobs", "show", *config, job_id).stdout
    assert [row["state"] for row in json.loads(boscli("jobs", "list", *config, "--json").stdout)] == ["succeeded"] * 3
