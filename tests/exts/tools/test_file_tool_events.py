import json
from pathlib import Path

from support.apps import calls, scripted
from support.commands import boscli, write

LIST = "list_recent_file_tool_events"
OFFERED = {"options": {"file_tools": {"events_tool": True}}, "permissions": {"allowed_tools": ["EditFile"]}}


async def test_each_call_is_reported_without_the_files_text(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "swordfish-12345678")
    write("a.txt", "classified\n")
    work = calls(
        ("ReadFile", {"path": "a.txt"}),
        ("EditFile", {"path": "a.txt", "old_string": "classified", "new_string": "confidential"}),
        ("WriteFile", {"path": "swordfish-12345678\x1b[2J", "content": "confidential"}),
        (LIST, {}),
    )
    async with scripted(calls(("ReadFile", {"path": "b.txt"})), "ok", work, "ok", config=OFFERED) as app:
        await app.agent().run("other", "go")
        await app.agent().run("c", "go")
    events = json.loads(app.script.results[-1])["events"]
    assert [each["msg"] for each in events] == ["file_tool.fired", "file_tool.action"] * 3
    assert [(each["tool"], each["outcome"]) for each in events[1::2]] == [
        ("ReadFile", "ok"),
        ("EditFile", "ok"),
        ("WriteFile", "failed"),
    ]
    write(".bos/config.toml")
    shown = boscli("config", "show-file-tools", "-c", ".bos/config.toml").stdout
    assert "from the log" in shown
    assert "tool=ReadFile path=b.txt outcome=failed" in shown
    assert "\x1b" not in shown
    everything = shown + str(events) + Path(".bos/logs/bos.jsonl").read_text()
    assert not [word for word in ("classified", "confidential", "swordfish") if word in everything]


async def test_the_ring_is_bounded():
    reads = calls(*(("ReadFile", {"path": f"{number}{'x' * 1000}"}) for number in range(40)))
    async with scripted(reads, calls((LIST, {})), "ok", config=OFFERED) as app:
        await app.agent().run("c", "go")
    recent = json.loads(app.script.results[-1])
    assert len(recent["events"]) == recent["capacity"] == 64
    assert {len(each["path"]) for each in recent["events"]} == {200}


async def test_the_tool_is_not_offered_by_default():
    async with scripted("ok") as app:
        await app.agent().run("c", "go")
    assert "ReadFile" in app.script.tool_names
    assert LIST not in app.script.tool_names
