import json
import os
from pathlib import Path

import pytest

from bos.core import ConfigError
from bos.exts.flow import clipboard
from support.apps import calls, scripted
from support.commands import boscli, write
from support.gateways import gateway
from support.mcp_serving import configure, connected, text_of
from support.model_server import says

SECRET = "swordfish-12345678"
READ = ("ReadFile", {"path": "private.txt"})
WORK = calls(
    READ,
    ("Bash", {"command": "echo $((6 * 7))-out; exit 3"}),
    ("EditFile", {"path": "private.txt", "old_string": "old", "new_string": "new"}),
    ("ReadFile", {"path": "missing.txt"}),
)
CLI = {"surface": "cli"}


@pytest.fixture(autouse=True)
def workspace(isolated, monkeypatch):
    write("private.txt", "old\n")
    monkeypatch.setenv("ACME_API_KEY", SECRET)


def config(**options):
    return {"options": {"flow_awareness": {"enabled": True, **options}}, "permissions": {"skip_requests": True}}


async def turn(*replies, chat="c", metadata=CLI, **options):
    """Runs in an app of its own. Returns its script."""
    async with scripted(*replies, "ok", config=config(**options)) as app:
        await app.agent().run(chat, "go", metadata=metadata)
    return app.script


async def timeline(**options):
    prompt = (await turn(**options)).sent[-1]["content"]
    return prompt.partition("oldest first.\n")[2].partition("\n</turn_notes>")[0]


def desktop(monkeypatch, script):
    program = write("bin/pbpaste", f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent.resolve()}:{os.environ['PATH']}")


def logged():
    entries = map(json.loads, Path(".bos/logs/bos.jsonl").read_text().splitlines())
    return [entry for entry in entries if entry["msg"].startswith("flow_awareness.")]


async def test_the_timeline_belongs_to_the_chat_in_both_formats():
    await turn(WORK)
    terminal = "$ echo $((6 * 7))-out; exit 3\n  42-out\n  [exit code 3]"
    assert await timeline() == (
        f"Recent file activity:\n- read private.txt\n- edited private.txt\nRecent terminal output:\n- {terminal}"
    )
    assert await timeline(timeline_format="unified") == (
        f"[file] read private.txt\n[terminal] {terminal}\n[file] edited private.txt"
    )
    assert await timeline(chat="other") == ""
    assert "Dev timeline" not in Path(".bos/messages/c.jsonl").read_text()


async def test_the_limits_keep_the_newest():
    await turn(WORK, calls(READ, ("Bash", {"command": "seq 1 5000"})))
    assert (
        await timeline(max_file_events=1, terminal_summary_max_chars=0) == "Recent file activity:\n- read private.txt"
    )
    assert await timeline(max_file_events=0, terminal_summary_max_chars=0) == ""
    for limit in (1, 5, 60, 2000):
        text = await timeline(max_file_events=0, terminal_summary_max_chars=limit)
        assert 0 < logged()[-1]["terminal_chars"] <= limit
    assert "$ seq 1 5000" in text
    assert text.endswith("5000\n  [exit code 0]")


async def test_the_timeline_reaches_past_a_summary_and_odd_records():
    await turn(WORK)
    odd = [{"id": "x", "function": {"name": "ReadFile", "arguments": "{oops"}}, {"function": None}, 7]
    with open(".bos/messages/c.jsonl", "a") as file:
        for message in (
            {"role": "assistant", "content": None, "tool_calls": odd},
            {"role": "tool", "tool_call_id": "x", "content": "text"},
            {"role": "user", "content": "the gist"},
        ):
            record = {"llm_message": message, "created_at": "2026-01-01T00:00:00", "turn_id": None, "metadata": {}}
            print(json.dumps({**record, "is_summary": message["role"] == "user"}), file=file)
    assert (await timeline(terminal_summary_max_chars=0)).endswith("- read private.txt\n- edited private.txt")


async def test_while_it_is_off_there_is_no_note_tool_or_event():
    await turn(WORK, enabled=False)
    script = await turn(enabled=False)
    assert script.sent[-1]["content"] == "go"
    assert not [name for name in script.tool_names if "flow" in name]
    assert logged() == []


@pytest.mark.parametrize(
    "options",
    [
        {"max_file_events": 101},
        {"max_file_events": -1},
        {"terminal_summary_max_chars": 10_001},
        {"clipboard_max_chars": 5001},
        {"timeline_format": "mixed"},
    ],
)
async def test_a_value_out_of_range_is_refused(options):
    with pytest.raises(ConfigError, match=f"options.flow_awareness.{next(iter(options))}"):
        await turn(**options)


async def test_the_clipboard_is_opt_in_redacted_and_for_the_local_user_only(monkeypatch):
    desktop(monkeypatch, f"touch asked; echo copied {SECRET}; yes")
    assert await timeline() == ""
    for metadata in ({}, {"surface": "http"}, {"surface": "telegram"}, {"surface": "tui", "requester": {"id": "1"}}):
        assert await timeline(include_clipboard=True, metadata=metadata) == ""
        assert logged()[-1]["clipboard"] == "not_local"
    assert not Path("asked").exists()
    text = await timeline(include_clipboard=True, clipboard_max_chars=14)
    assert text.startswith("Clipboard:\n- copied ")
    assert "sword" not in text
    assert logged()[-1]["clipboard_chars"] == 14


@pytest.mark.parametrize(
    ("script", "status"), [("sleep 60", "timed_out"), ("exit 1", "empty"), (r"printf 'a\0'", "empty")]
)
async def test_a_clipboard_that_fails_does_not_stop_the_turn(monkeypatch, script, status):
    desktop(monkeypatch, script)
    if status == "timed_out":
        monkeypatch.setattr(clipboard, "_TIMEOUT_SECONDS", 0.05)
    assert await timeline(include_clipboard=True) == ""
    assert logged()[-1]["clipboard"] == status


async def test_an_agents_tools_show_its_own_chat_and_only_metadata():
    asking = calls(("get_flow_awareness_status", {}), ("list_recent_flow_awareness_events", {}))
    async with scripted(WORK, "ok", "ok", asking, "ok", config=config(max_file_events=5)) as app:
        for chat in ("c", "other", "c"):
            await app.agent().run(chat, "go")
    status, recent = map(json.loads, app.script.results[-2:])
    assert (status["config"]["max_file_events"], status["config"]["clipboard_max_chars"]) == (5, 500)
    assert status["recent"] == recent
    assert [(each["msg"], each["file_events"]) for each in recent["events"]] == [
        ("flow_awareness.empty", 0),
        ("flow_awareness.injected", 2),
    ]
    assert not [word for word in ("private", "42-out", "echo") if word in str([status, logged()])]


async def test_http_mcp_and_the_command_give_one_status(server, monkeypatch):
    configure(["bos_get_flow_awareness_status"], "[options.flow_awareness]\nenabled = true\n")
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    server.script(says("", [READ]), "ok", "ok")
    async with gateway(config()) as http:
        for _ in range(2):
            await http.post("/api/chats/c/messages", json={"text": "go"})
        live = (await http.get("/v1/flow-awareness/status")).json()
        assert (await http.get("/v1/flow-awareness/status", headers={"authorization": ""})).status_code == 401
    assert (live["recent"]["source"], live["recent"]["events"][-1]["file_events"]) == ("process", 1)
    async with connected() as client:
        served = json.loads(await text_of(client, "bos_get_flow_awareness_status"))
    assert served == json.loads(boscli("config", "show-flow-awareness", "--json").stdout)
    assert (served["config"], served["recent"]["source"]) == (live["config"], "log")
    assert served["recent"]["events"] == live["recent"]["events"]
