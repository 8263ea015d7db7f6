"""`boscli chats`, and the operations behind it."""

import asyncio
import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from bos.core import SUBCHAT, ConfigError, hookimpl, state_in
from bos.sdk import chats
from bos.testing import IsolatedApp
from support.commands import BOSCLI, boscli, write
from support.model_server import says


@pytest.fixture(autouse=True)
def config(monkeypatch):
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    write(".bos/config.toml", '[agent.defaults]\nmodel = "openai/gpt-4o"\n')


def record(role, content, turn=None, **metadata):
    message = {"role": role, "content": content}
    return {
        "llm_message": message,
        "created_at": "2026-01-01",
        "turn_id": turn,
        "is_summary": False,
        "metadata": metadata,
    }


def store(chat_id, *records, age=0):
    file = write(f".bos/messages/{chat_id}.jsonl", "".join(f"{json.dumps(each)}\n" for each in records))
    os.utime(file, (1e9 - age, 1e9 - age))


def as_json(*arguments):
    done = boscli("chats", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_chat_from_its_first_turn_to_its_undo(server):
    write("a.txt", "one")
    server.script(says(calls=[("ReadFile", {"path": "a.txt"})]), "Read.")
    boscli("ask", "--chat", "work", "Read it")
    server.script(says(calls=[("WriteFile", {"path": "a.txt", "content": "two"})]), "Written.")
    boscli("ask", "--chat", "work", "--yes", "Replace it")
    assert Path("a.txt").read_text() == "two"

    (row,) = as_json("list")
    assert (row["title"], row["turns"], row["usage"]["total_tokens"], "cost" in row) == ("Read it", 2, 48, False)
    shown = as_json("show", "work")
    assert [each["role"] for each in shown["turns"][0]["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert shown["cost"] == pytest.approx(2 * shown["turns"][0]["cost"]) == as_json("list", "--cost")[0]["cost"]
    assert (
        "Turn 2: 20 tokens in, 4 out, $0.0001\nuser: Replace it\ncall: WriteFile"
        in boscli("chats", "show", "work").stdout
    )
    assert [(hit["turn"], hit["role"]) for hit in as_json("search", "writefile")] == [(2, "assistant")]

    assert boscli("chats", "undo").stdout == "Undid a turn of chat work:\n  restored  a.txt\n"
    assert Path("a.txt").read_text() == "one"
    assert as_json("show", "work")["turns"][1]["messages"][-1]["role"] == "note"
    again = boscli("chats", "undo", "work")
    assert (again.returncode, "nothing to undo" in again.stderr) == (1, True)


def test_list_and_search_show_the_newest_and_hide_subagents():
    for age in range(22):
        store(f"c{age}", record("user", "A Needle (", "t"), record("user", "A Needle (", "t", repeated=True), age=age)
    store(f"c5{SUBCHAT}1", record("user", "needle ("), age=-1)
    assert [row["chat_id"] for row in as_json("list")] == [f"c{age}" for age in range(20)]
    assert len(as_json("list", "-n", "0", "--subagents")) == 23
    assert [hit["chat_id"] for hit in as_json("search", "NEEDLE (", "-n", "2")] == ["c0", "c1"]
    assert SUBCHAT in as_json("search", "needle", "--subagents")[0]["chat_id"]


@pytest.mark.parametrize("arguments", [["list"], ["show", "c"], ["search", "red"], ["export", "c"]])
def test_text_stays_text_and_odd_records_are_read(arguments):
    odd = record("assistant", [{"type": "image_url"}, 3, {"text": None}])
    odd["llm_message"]["tool_calls"] = [None, {"function": {"arguments": {"a": 1}}}]
    store("c", record("user", "\x1b[31mred [/src/x]"), odd, record("tool", "```"))
    done = boscli("chats", *arguments)
    assert (done.returncode, r"\x1b[31mred [/src/x]" in done.stdout) == (0, True)


def test_export():
    records = [record("user", "Hi"), record("system", "", state={}), record("tool", "```"), record("user", "Bye")]
    store("c", *records)
    assert as_json("export", "c") == {"chat_id": "c", "records": records}
    assert boscli("chats", "export", "c").stdout == (
        "# Chat c\n\n## Turn 1\n\n### User\n\nHi\n\n### Tool\n\n````text\n```\n````\n\n## Turn 2\n\n### User\n\nBye\n"
    )


@pytest.mark.parametrize("command", ["show", "fork", "export", "delete", "undo"])
def test_an_unknown_id_gets_a_suggestion(command):
    store("notes", record("user", "Hi"))
    done = boscli("chats", command, "ntoes")
    assert (done.returncode, done.stderr) == (2, "Error: There is no chat 'ntoes'. Did you mean 'notes'?\n")


@pytest.mark.parametrize(("answer", "kept"), [(b"y\n", False), (b"\n", True), (None, True)])
def test_delete_asks(answer, kept):
    store("c", record("user", "Hi"))
    if answer is None:
        assert "--yes" in boscli("chats", "delete", "c", input="y\n").stderr
    else:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        subprocess.run([BOSCLI, "chats", "delete", "c"], stdin=terminal, capture_output=True, timeout=60)
        os.close(keyboard)
        os.close(terminal)
    assert Path(".bos/messages/c.jsonl").exists() == kept


def test_fork_prints_an_id_and_delete_takes_subagents_along():
    for chat_id in "c", f"c{SUBCHAT}1", f"c{SUBCHAT}1{SUBCHAT}2", "c2":
        store(chat_id, record("user", "Hi"))
    fork = boscli("chats", "fork", "c").stdout.strip()
    assert len(as_json("delete", "c", "--yes")["deleted"]) == 3
    assert [row["chat_id"] for row in as_json("list", "--subagents")] == [fork, "c2"]


@pytest.mark.parametrize("name", ["JsonlChatStore", "InMemChatStore"])
async def test_fork_on_any_store(name):
    async with IsolatedApp(config={"harness": {"chat_store": name}}, replies=["Two."]) as app:
        services, state = app.services, {"approved_tools": ["Bash"], "tasks": [1]}
        first = [record("user", "1", "a"), record("system", "", "a", state=state), record("assistant", "One.", "a")]
        await services.chat_store.append("c", [*first, record("user", "2", "b")])
        assert await chats.fork_chat(services, "c", "d", turn=1) == {"chat_id": "d", "forked_from": "c", "turns": 1}
        assert state_in(await services.chat_store.read("d")) == {"tasks": [1]}
        assert state_in(await services.chat_store.read("c")) == state
        await app.aask("Next", chat_id="d")
        assert [each["content"] for each in app.script.sent] == ["1", "One.", "Next"]
        bad_ids = [("d", 1, "already"), (f"e{SUBCHAT}", 1, "subagent"), ("e" * 513, 1, "512")]
        for new_id, turn, message in [*bad_ids, ("e", 3, "no turn 3")]:
            with pytest.raises(ConfigError, match=message):
                await chats.fork_chat(services, "c", new_id, turn=turn)


@pytest.mark.parametrize("name", ["JsonlChatStore", "InMemChatStore"])
async def test_delete_waits_for_a_turn_and_calls_the_hook(name):
    deleted, deleting = [], []

    def bos_chat_deleted(chat_id):
        deleted.append(chat_id)

    async def reply():
        deleting.append(asyncio.create_task(chats.delete_chat(app.services, "test")))
        await asyncio.sleep(0.05)
        return "Done."

    async with IsolatedApp(config={"harness": {"chat_store": name}}, replies=[reply]) as app:
        with app.registry.active():
            hookimpl(bos_chat_deleted)
        await app.aask("Hi")
        await deleting[0]
        assert (deleted, await chats.list_chats(app.services)) == (["test"], [])
