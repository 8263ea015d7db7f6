"""Two gateways in this process, on one database. Each runs one turn at a time, so a test can choose where."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import psycopg
import pytest

from bos.core import ConfigError
from bos.sdk import Workspace
from support.apps import extension
from support.commands import write
from support.gateways import MODEL, gateway, until
from support.model_server import Reply, chunk, says
from support.waiting import eventually

HARNESS = {"chat_store": "PostgresChatStore", "mail_route": "PostgresMailRoute", "job_runner": "PostgresJobRunner"}
ID = "0123456789abcdef"


@pytest.fixture(autouse=True)
def _database(dsn, server, monkeypatch):
    monkeypatch.setenv("BOS_POSTGRES_DSN", dsn)


def node(name, harness=HARNESS, **runtime):
    config = {**MODEL, "harness": harness, "runtime": {"gateway": {"max_turns": 1}, **runtime}}
    return gateway(lambda: Workspace(config, f"{name}/.bos"))


def held(text):
    """A reply that starts, and ends once its gate is set."""
    gate = threading.Event()
    return Reply([chunk(content=text), gate, *says().parts]), gate


async def post(client, text, chat="c", **fields):
    return await client.post(f"/api/chats/{chat}/messages", json={"text": text, **fields})


async def texts(client, chat="c"):
    records = await client.gateway.current.app.services.chat_store.read(chat)
    return [each["llm_message"]["content"] for each in records if each["llm_message"]["content"]]


@asynccontextmanager
async def joining_late(server, text="first", **fields):
    """Node a runs a turn, and then node b starts."""
    async with node("a") as a:
        await post(a, text, wait=False, message_id=ID, **fields)
        await eventually(lambda: server.requests)
        async with node("b") as b:
            await eventually(lambda: b.gateway.current.position_in("c")[1])
            yield a, b


async def test_a_node_that_joins_late_follows_steers_and_queues_behind_anothers_turn(server):
    gate = threading.Event()
    server.script(Reply([gate, *says(calls=[("GlobSearch", {"pattern": "x"})]).parts]), "Both.", "Third.")
    async with joining_late(server) as (a, b), b.socket() as socket:
        shown = (await b.get("/api/chats/c")).json()
        assert shown["running"] == ID
        await socket.send(json.dumps({"type": "subscribe", "chat_id": "c", "since": a.gateway.hub.seq}))
        assert (await until(socket, "ok"))[-1]["resumed"] is False
        steering = await b.gateway.current.submit("c", "second", mode="steer")
        third = await b.gateway.current.submit("c", "third")
        await eventually(lambda: a.gateway.current.load()["waiting"] == 2)
        assert b.gateway.current.load() == {"running": 1, "waiting": 2, "running_here": 0}
        gate.set()
        frames = await until(socket, "turn_end") + await until(socket, "turn_end")
        assert [(await each.outcome)["text"] for each in (steering, third)] == ["Both.", "Third."]
        assert [each["text"] for each in frames if each["type"] == "text" and each["text"]] == ["Both.", "Third."]
        assert [each["into"] for each in frames if each["type"] == "steered"] == [ID]
        assert [each for each in await texts(b) if each in ("second", "Both.", "third")] == ["second", "Both.", "third"]
    assert len(server.requests) == 3


async def test_an_approval_is_listed_and_answered_on_a_node_that_joins_late(server):
    server.script(says(calls=[("WriteFile", {"path": "note", "content": "x"})]), "Written.")
    async with joining_late(server) as (a, b):
        (asked,) = await eventually(b.gateway.current.approvals.pending)
        assert (await b.get("/api/approvals")).json()[0]["call"]["name"] == "WriteFile"
        assert (await b.post(f"/api/approvals/{asked['id']}", json={"decision": "once"})).status_code == 200
        assert (await a.post(f"/api/approvals/{asked['id']}", json={"decision": "deny"})).status_code == 404
        # The same id again, while it runs and after it has ended.
        assert (await post(b, "first", message_id=ID)).json()["text"] == "Written."
        await eventually(lambda: b.gateway.current.load()["running"] == 0)
        assert '"text":"Written."' in (await post(a, "first", message_id=ID, stream=True)).text
        async with b.socket() as socket:
            await socket.send(json.dumps({"type": "send", "chat_id": "c", "text": "first", "message_id": ID}))
            assert (await until(socket, "turn_end"))[-1]["text"] == "Written."
        assert (await post(a, "first", chat="other", message_id=ID)).status_code == 409
    assert (len(list(Path().rglob("note"))), len(server.requests)) == (1, 2)


async def test_limits_cancels_and_interrupts_reach_across_nodes(server):
    server.script(held("Slow")[0], held("Slow again")[0], "Instead.", "After all.")
    async with joining_late(server) as (a, b):
        replies = await asyncio.gather(*(post(b, "more", wait=False) for _ in range(33)))
        assert sorted(each.status_code for each in replies) == [202] * 32 + [429]
        assert (await b.post("/api/chats/c/cancel")).json() == {"cancelled": True}
        waiting = asyncio.create_task(post(a, "second"))
        await eventually(lambda: len(server.requests) == 2)
        unwanted = await b.gateway.current.submit("c", "unwanted")
        await b.gateway.current.withdraw(unwanted)
        assert (await unwanted.outcome)["cancelled"]
        assert (await post(b, "third", mode="interrupt")).json()["text"] == "Instead."
        assert (await waiting).status_code == 409
        assert (await post(b, "first", message_id=ID)).json()["text"] == "After all."
        assert not {"more", "unwanted"} & set(await texts(a))


async def test_a_stopping_node_hands_over_a_turn_with_its_attachment_and_no_secret_is_stored(server, dsn):
    server.script(held("Half")[0], "Whole.", "Read.")
    async with AsyncExitStack() as first, AsyncExitStack() as second:
        a = await first.enter_async_context(node("a"))
        a.gateway.drain_seconds, secret = 0, a.gateway.key
        upload = (await a.post("/api/uploads?name=n.txt", content=f"the notes {secret}")).json()["id"]
        ticket = await a.gateway.current.submit("c", f"my key is {secret}")
        await post(a, "see", attachments=[upload], wait=False, message_id=ID)
        await eventually(lambda: server.requests)
        b = await second.enter_async_context(node("b"))
        assert "same node" in (await post(b, "see", attachments=[upload])).text
        await first.aclose()
        assert (await ticket.outcome)["status"] == 503
        assert (await post(b, "see", message_id=ID)).json()["text"] == "Read."
        assert [each[:9] for each in await texts(b)] == ["my key is", "Whole.", "see\n\n<fil", "Read."]
    assert "the notes" in server.requests[-1].body["messages"][-1]["content"]
    with psycopg.connect(dsn) as connection:
        rows = str(connection.execute("SELECT * FROM bos_jobs").fetchall())
    assert ("the notes" in rows, secret in rows) == (True, False)


async def test_a_lone_node_that_reloads_does_not_wait_for_another_and_answers_afterwards(server):
    reply, gate = held("One.")
    server.script(reply, "Two.")
    async with node("a") as a:
        a.gateway.drain_seconds, old = 600, a.gateway.current
        await post(a, "first", wait=False)
        ticket = await old.submit("c", "second", durable=False, message_id=ID)
        await eventually(lambda: server.requests)
        reloading = asyncio.create_task(a.gateway.reload())
        await old.stopping.wait()
        gate.set()
        await asyncio.wait_for(reloading, 20)
        assert ID in (await ticket.outcome)["text"]
        assert (await post(a, "second", message_id=ID)).json()["text"] == "Two."
        assert await texts(a) == ["first", "One.", "second", "Two."]


async def test_a_waiter_gets_its_outcome_when_every_broadcast_is_lost(server, monkeypatch):
    monkeypatch.setattr("bos.gateway.cluster.node._CHECK_SECONDS", 0.05)
    reply, gate = held("One.")
    server.script(reply)
    async with joining_late(server) as (a, b):
        monkeypatch.setattr(a.gateway.current.cluster, "broadcast", lambda news: None)
        ticket = await b.gateway.current.submit("c", "first", message_id=ID)
        gate.set()
        assert (await ticket.outcome)["text"] == "One."
        assert b.gateway.current.position_in("c")[1] is None


async def test_openai_requests_leave_nothing_and_spare_another_nodes(server, dsn):
    reply, gate = held("One.")
    server.script(reply, "Two.")
    body = {"model": "main", "messages": [{"role": "user", "content": "hi"}]}
    async with node("a") as a, node("b") as b:
        first = asyncio.create_task(a.post("/v1/chat/completions", json=body))
        await eventually(lambda: server.requests)
        replies = [await b.post("/v1/chat/completions", json=body)]
        gate.set()
        replies.append(await first)
        assert [each.json()["choices"][0]["message"]["content"] for each in replies] == ["Two.", "One."]
        assert await b.gateway.current.app.services.chat_store.list_chats() == []
    with psycopg.connect(dsn) as connection:
        assert "One." not in str(connection.execute("SELECT * FROM bos_jobs").fetchall())


CHANNEL = """
    from pathlib import Path

    @ep_channel
    class Pager:
        def __init__(self, services):
            self.node = services.bos_dir.parent.name

        async def run(self, mailbox):
            await mailbox.send({"text": "hello", "id": 7}, chat_id="room")
            while True:
                answer = await mailbox.receive()
                with open("shown", "a") as file: file.write(f"{self.node}: {answer.content}\\n")
                if self.node == "b":
                    await mailbox.acknowledge(answer)
"""


async def test_a_channel_runs_on_one_node_and_fails_over_with_its_unacknowledged_answer(server):
    source = Path(extension("pager", CHANNEL)).read_text()
    for name in "ab":
        write(f"{name}/.bos/extensions/pager.py", source)
    server.script("Hi.")
    runtime = {"actors": {"main": {"agent": "BOS"}}, "channels": [{"type": "Pager", "channel_id": "p"}]}
    shown = write("shown", "")
    async with AsyncExitStack() as first:
        a = await first.enter_async_context(node("a", **runtime))
        await eventually(Path(shown).read_text)
        async with node("b", **runtime) as b:
            assert [each.gateway.status()["channels"][0]["state"] for each in (a, b)] == ["running", "standby"]
            await first.aclose()
            await eventually(lambda: "b:" in Path(shown).read_text())
    assert (Path(shown).read_text(), len(server.requests)) == ("a: Hi.\nb: Hi.\n", 1)


@pytest.mark.parametrize("kind", ["chat_store", "job_runner"])
async def test_a_cluster_with_a_local_part_is_refused(kind):
    with pytest.raises(ConfigError, match=f"local to one machine.*shared {kind}"):
        async with node("a", {key: name for key, name in HARNESS.items() if key != kind}):
            pass
