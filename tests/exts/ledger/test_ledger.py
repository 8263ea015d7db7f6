import asyncio
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from bos.core import Journal, LLMResponse, ProviderError
from bos.exts.ledger.listing import list_runs
from bos.sdk import chats
from support.apps import calls, scripted
from support.commands import BOSCLI, boscli, write
from support.gateways import gateway
from support.model_server import Reply

FILE = Path(".bos/runs/runs.jsonl")


def used(tokens):
    return {"prompt_tokens": tokens, "total_tokens": tokens}


async def test_a_subagent_is_counted_once_and_no_text_is_kept():
    asks = calls(("AskSubagent", {"role": "helper", "task": "private"}), usage=used(1))
    replies = [asks, LLMResponse("private", usage=used(10)), LLMResponse("private", usage=used(100))]
    main = {"model": "script/m", "plugin-bindings": {"SubagentPlugin": {"enabled": ["helper"]}}}
    async with scripted(*replies, config={"agents": {"main": main, "helper": {}}}) as app:
        result = await app.agent().run("c", "private", metadata={"surface": "cli"})
        child, parent = (await list_runs(app.services, family_session_id="c"))["runs"]
        assert (await list_runs(app.services, session_id="c"))["total"] == 1
    assert (child["usage"], parent["usage"], result.usage) == (used(10), used(101), used(111))
    assert (child["parent_session_id"], child["parent_run_id"], child["surface"]) == ("c", result.turn_id, "cli")
    assert "private" not in FILE.read_text()
    assert FILE.stat().st_mode & 0o777 == 0o600


async def test_a_resumed_turn_keeps_its_row_and_a_deleted_chat_its_spending():
    async with scripted(ProviderError("private"), LLMResponse("Hi.", usage=used(5))) as app:
        with pytest.raises(ProviderError):
            await app.agent().run("c", "Hello", turn_id="t")
        [row] = (await list_runs(app.services, status="failed"))["runs"]
        assert (row["reason"], row["surface"]) == ("ProviderError", "sdk")
        with FILE.open("a") as file:
            file.write('{"v": 2}\n{"v": 1, "chat": []}\n{"v": 1, "torn')
        for _ in range(2):
            await app.agent().run("c", "Hello", turn_id="t")
        await chats.delete_chat(app.services, "c")
        [row] = (await list_runs(app.services))["runs"]
    assert (row["status"], row["usage"], row["session_deleted"]) == ("completed", used(5), True)


async def test_turns_run_where_nothing_can_be_written():
    write("file")
    config = {"harness": {"chat_store": "InMemChatStore"}}
    async with scripted("Hi.", config=config, bos_dir="file/.bos") as app:
        assert (await app.agent().run("c", "Hello")).output == "Hi."
        assert sum("boscli runs" in each for each in app.registry.warnings) == 1


def test_a_killed_turn_is_not_running(server):
    def statuses():
        return [row["status"] for row in json.loads(boscli("runs", "-c", config, "--json").stdout)["runs"]]

    config = write(".bos/config.toml", '[agents.main]\nmodel = "openai/m"')
    server.script(Reply([release := threading.Event()]))
    with subprocess.Popen([BOSCLI, "ask", "-c", config, "Hello"], stdin=subprocess.DEVNULL) as process:
        while not server.requests and process.poll() is None:
            time.sleep(0.02)
        before = statuses()
        process.kill()
    release.set()
    assert (before, statuses()) == (["running"], ["killed"])
    assert "killed" in boscli("runs", "-c", config, "--since", "2020-01-01").stdout


async def test_the_route_and_the_command_agree(server):
    server.script("One.", "Two.")
    async with gateway({"agent": {"defaults": {"model": "openai/gpt-4o"}}}) as client:
        for chat in "ab":
            await client.post(f"/api/chats/{chat}/messages", json={"text": "Hi"})
        listing = (await client.get("/v1/agent-runs?limit=1&since=2020-01-01")).json()
        assert (await client.get("/v1/agent-runs?status=fine")).status_code == 400
    done = await asyncio.to_thread(boscli, "runs", "-c", write(".bos/config.toml"), "--json", "-n", 1)
    assert {**json.loads(done.stdout), "generated_at": listing["generated_at"]} == listing
    assert (listing["total"], listing["runs"][0]["session_id"]) == (2, "b")
    assert listing["runs"][0]["cost"] > 0


def test_writers_lose_nothing_across_a_rotation_and_the_size_is_bounded():
    code = "from bos.core import Journal\nfor n in range(500): Journal('j/j', 10_000).append({'n': n})"
    for writer in [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]:
        assert writer.wait() == 0
    journal = Journal("j/j", 10_000)
    assert len(list(journal.unread())) == 1500
    for n in range(3000):
        journal.append({"n": n})
        assert list(journal.unread()) == [{"n": n}]
    assert sum(each.stat().st_size for each in Path("j").iterdir()) < 21_000
