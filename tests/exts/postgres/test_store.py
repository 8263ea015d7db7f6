import asyncio
import json
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from bos.core import AbortTurn, LLMResponse, StoreError
from bos.exts.ledger.listing import list_runs
from bos.exts.memory.memories import Memories
from bos.exts.postgres import database as database_module
from bos.exts.postgres.database import Database, database_of
from bos.sdk import BosApp, chats, find_chats
from bos.testing import ChatStoreContract
from support.apps import calls, scripted
from support.commands import boscli, write

SELECTED = {"harness": {"chat_store": "PostgresChatStore"}}


def record(text):
    message = {"role": "user", "content": text}
    return {"llm_message": message, "created_at": "", "turn_id": "t", "is_summary": False, "metadata": {}}


async def contents(app, chat_id="c"):
    return [each["llm_message"]["content"] for each in await app.services.chat_store.read(chat_id)]


@pytest.fixture
def node(dsn, monkeypatch):
    """Opens an app that shares nothing with the others but the database."""
    monkeypatch.setenv("BOS_POSTGRES_DSN", dsn)
    folders = (f"node{number}/.bos" for number in range(100))
    return lambda *replies, config=None, **options: scripted(
        *replies, config=SELECTED | (config or {}), bos_dir=next(folders), **options
    )


async def sql(app, statement):
    return await (await database_of(app.services)).query(statement)


@asynccontextmanager
async def cut_off(app):
    """The app's sign of life is gone, and it cannot show it again until the block ends."""
    database = await database_of(app.services)
    reachable, connect = asyncio.Event(), database.connect

    async def connect_later():
        await reachable.wait()
        return await connect()

    database.connect = connect_later
    await sql(app, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1")
    yield
    reachable.set()


class TestContract(ChatStoreContract):
    extension = "bos.exts.postgres.services"
    name = "PostgresChatStore"

    @pytest.fixture(autouse=True)
    def _database(self, dsn):
        self.settings = {"dsn": dsn}


async def test_awkward_ids_and_records(node):
    ids = ["", "a\0b", "a\0c", "\ud800", "é" * 9000, "é" * 9001, "é" * 9000 + "--sub-1"]
    odd = {**record("nul \0, lone \ud800,\nline"), "metadata": {"z": 10**30, "a": 1, "\0": 2}}
    async with node() as first, node() as second:
        for chat_id in ids:
            await first.services.chat_store.append(chat_id, [odd])
        assert [chat.chat_id for chat in await find_chats(second.services)] == ids[::-1]
        assert [chat.chat_id for chat in await find_chats(second.services, subagents=False, limit=1)] == [ids[5]]
        for app in (first, second):
            [read] = await app.services.chat_store.read("a\0b")
            assert read["llm_message"]["content"] == "nul \0, lone \ufffd,\nline"
            assert list(read["metadata"].items()) == list(odd["metadata"].items())
        assert await chats.delete_chat(second.services, ids[4]) == {"deleted": [ids[4], ids[6]]}
        assert len(await find_chats(second.services)) == 5


async def test_only_new_records_are_fetched_unless_the_chat_was_replaced(node):
    async with node() as first, node() as second:
        ours, theirs = first.services.chat_store, second.services.chat_store
        await theirs.append("c", [record("a")])
        [known] = await ours.read("c")
        await theirs.append("c", [record("b")])
        assert (await ours.read("c"))[0] is known
        await theirs.delete("c")
        await theirs.append("c", [record("x"), record("y")])
        assert await contents(first) == ["x", "y"]


async def test_many_turns_at_once_need_five_connections(node):
    everyone = asyncio.Barrier(41)

    async def turn(store, chat_id):
        async with store.lock(chat_id):
            await everyone.wait()
            await store.append(chat_id, [record("hi")])

    async with node() as app:
        turns = asyncio.gather(*(turn(app.services.chat_store, str(number)) for number in range(40)))
        await everyone.wait()
        [(connections,)] = await sql(app, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        await turns
    assert connections <= 5


async def test_a_node_that_lost_its_lock_stores_no_second_answer(node):
    started, finish = asyncio.Event(), asyncio.Event()

    async def slow() -> str:
        started.set()
        await finish.wait()
        return "late"

    async with node(calls(("slow", {})), "First.", tools=[slow]) as first, node("Second.") as second:
        turn = asyncio.create_task(first.agent().run("c", "Hello", turn_id="t"))
        await started.wait()
        await list_runs(first.services)
        assert (await list_runs(second.services))["runs"][0]["status"] == "running"
        async with cut_off(first):
            assert (await list_runs(second.services))["runs"][0]["status"] == "killed"
            await second.agent().run("c", "Hello", turn_id="t")
        finish.set()
        with pytest.raises(StoreError, match="Another node took over chat 'c'"):
            await turn
        assert (await contents(first))[-1] == "Second."
        assert not {"late", "First."} & set(await contents(second))


async def test_a_turn_keeps_its_lock_and_its_tool_result_through_a_restart(node, postgres_server):
    started, down = asyncio.Event(), asyncio.Event()

    async def work() -> str:
        started.set()
        await down.wait()
        return "done"

    async with node(calls(("work", {})), "First.", tools=[work]) as first, node("Second.") as second:
        turn = asyncio.create_task(first.agent().run("c", "One"))
        await started.wait()
        waiting = asyncio.create_task(second.agent().run("c", "Two"))
        await asyncio.to_thread(postgres_server.halt)
        down.set()
        await asyncio.to_thread(postgres_server.restart, 0.2)
        await asyncio.gather(turn, waiting)
        assert await contents(second) == ["One", None, "done", "First.", "Two", "Second."]
        await list_runs(first.services)
        assert (await list_runs(second.services, status="completed"))["total"] == 2


async def test_a_long_outage_is_one_error_and_leaves_no_chat_locked(node, postgres_server, monkeypatch):
    async with node() as first, node() as second:
        monkeypatch.setattr(database_module, "OUTAGE_SECONDS", 0)
        async with first.services.chat_store.lock("c"):
            await asyncio.to_thread(postgres_server.halt)
            with pytest.raises(StoreError, match="Check that the server runs"):
                await first.services.chat_store.append("c", [record("lost")])
        monkeypatch.setattr(database_module, "OUTAGE_SECONDS", 30)
        await asyncio.to_thread(postgres_server.start)
        await asyncio.wait_for(second.services.chat_store.append("c", [record("kept")]), 30)
        assert await contents(first) == ["kept"]


@pytest.mark.parametrize("fate", ["unsent", "its answer is lost", "another node goes on"])
async def test_a_result_from_a_long_outage_is_stored_late_unless_the_chat_has_moved_on(node, monkeypatch, fate):
    query = Database.query

    async def away(*arguments):
        if fate == "its answer is lost":
            await query(*arguments)
        raise StoreError("The server is away.")

    async def work() -> str:
        outage.setattr(Database, "query", away)
        return "done"

    async with node(calls(("work", {})), "First.", tools=[work]) as first, node("Second.") as second:
        with monkeypatch.context() as outage, pytest.raises(StoreError, match="away"):
            await first.agent().run("c", "Go", turn_id="t")
        if is_taken := fate == "another node goes on":
            await sql(second, "DELETE FROM bos_chat_locks")
            await second.agent().run("c", "Go", turn_id="t")
        await first.agent().run("c", "Go", turn_id="t")
        _, result, answer = filter(None, await contents(second))
    assert ("may or may not have" if is_taken else "done") in result
    assert answer == ("Second." if is_taken else "First.")


async def test_a_write_that_is_sent_twice_is_stored_once(node, monkeypatch):
    query = Database.query

    async def twice(*arguments):
        await query(*arguments)
        return await query(*arguments)

    monkeypatch.setattr(Database, "query", twice)
    async with node(LLMResponse("Hi.", usage={"prompt_tokens": 5})) as first, node() as second:
        await first.agent().run("c", "Hello")
        assert await contents(second) == ["Hello", "Hi."]
        assert [run["usage"] for run in (await list_runs(first.services))["runs"]] == [{"prompt_tokens": 5}]


async def test_a_cancelled_append_does_not_fence_the_next(node):
    async with node() as app, app.services.chat_store.lock("c"):
        append = asyncio.create_task(app.services.chat_store.append("c", [record("a")]))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        append.cancel()
        await app.services.chat_store.append("c", [record("b")])
        assert await contents(app) == ["a", "b"]


async def test_ledger_memory_tasks_and_budget_are_shared(node):
    config = {"options": {"session_budget": {"max_input_tokens": 100}}}
    tasks = {"tasks": [{"text": "Pack", "status": "pending"}]}
    saving = calls(("Remember", {"text": "Ada likes tea"}), ("Tasks", tasks), usage={"prompt_tokens": 60})
    reading = calls(("Recall", {"query": "teas"}), ("Tasks", {}), usage={"prompt_tokens": 10})
    async with node(saving, "Saved.", config=config) as first:
        await first.agent().run("c", "One")
    async with node(reading, LLMResponse("Read.", usage={"prompt_tokens": 40}), config=config) as second:
        await second.agent().run("c", "Two")
        results = str((await contents(second))[-3:])
        assert "Ada likes tea" in results
        assert "[pending] Pack" in results
    async with node(config=config) as third:
        with pytest.raises(AbortTurn, match="110 of its 100"):
            await third.agent().run("c", "Three")
        await chats.delete_chat(third.services, "c")
        runs = (await list_runs(third.services))["runs"]
    assert [run["status"] for run in runs] == ["aborted", "completed", "completed"]
    assert all(run["session_deleted"] for run in runs)
    assert not [*Path().glob("node*/.bos/runs"), *Path().glob("node*/.bos/memory")]


async def test_the_ledger_keeps_its_newest_lines(node):
    async with node(*"abc", config={"exts": {"pep_run_ledger": {"PostgresRunLedger": {"max_lines": 4}}}}) as app:
        for chat_id in "123":
            await app.agent().run(chat_id, "Hi")
            runs = (await list_runs(app.services))["runs"]
    assert [run["session_id"] for run in runs] == ["3", "2"]


async def test_memories(node):
    config = {"exts": {"pep_memory_backend": {"PostgresMemoryBackend": {"max_memories": 5}}}}
    texts = ["Ada runs in Tromsø", "Ada drinks tea", "我喜欢绿茶 🍵", "To be or not to be", "Ada has a cat"]
    async with node(config=config) as app:
        mine, other = Memories(app.services, "", "main"), Memories(app.services, "", "other")
        saved = [await mine.add(text) for text in texts]
        assert set(await asyncio.gather(*(other.add("Ada is secret") for _ in range(4)))) == {*await other.newest(9)}
        for query, best in {"running": 0, "tromso": 0, "ada tea": 1, "绿茶": 2, "🍵": 2, "to be": 3}.items():
            assert (await mine.search(query, 9))[0] == saved[best]
        for query in ("secret", "' & ! :* \\ \0 (", "x" * 5000, "%s"):
            assert await mine.search(query, 9) == []
        with pytest.raises(StoreError, match="is full"):
            await mine.add("One more")
        backend = await mine.backend()
        assert await backend.delete("other", saved[4].id) is await backend.get("main", 10**30) is None
        await mine.revise(saved[4].id, "Ada has a dog")
        await mine.forget(saved[0].id)
        assert [len(await mine.search(word, 9)) for word in ("cat", "dog", "runs")] == [0, 1, 0]
        assert await backend.scopes() == {"main": 4, "other": 1}


async def test_the_dsn_is_written_once(dsn, monkeypatch):
    monkeypatch.setenv("DATABASE", dsn)
    config = SELECTED | {"exts": {"ep_job_runner": {"PostgresJobRunner": {"dsn": "$DATABASE"}}}}
    async with BosApp(config) as app:
        assert await database_of(app.services) is await database_of(app.services, dsn)


async def test_errors_name_the_cause_and_not_the_password(postgres_server, dsn):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for wrong, cause in {
            "": "Set BOS_POSTGRES_DSN",
            dsn.replace(postgres_server.password, "test-password-2"): "password authentication failed",
            dsn.replace(f":{postgres_server.port}/", f":{unused.getsockname()[1]}/"): "Connection refused",
            dsn.replace("://", "//"): "malformed",
            dsn.replace("bos:", "bos:a@"): "malformed",
            dsn.replace("bos:", "bos:a/"): "malformed",
            dsn + "x": "does not exist",
        }.items():
            with pytest.raises(StoreError, match=cause) as raised:
                async with BosApp(SELECTED | {"exts": {"ep_chat_store": {"PostgresChatStore": {"dsn": wrong}}}}):
                    pass
            assert "test-password" not in str(raised.value)


async def test_moving_a_workspace_to_postgres(dsn, monkeypatch):
    async with scripted(calls(("Remember", {"text": "Ada likes tea"})), "Saved.") as app:
        await app.agent().run("c", "Hello")
        records = await app.services.chat_store.read("c")
    monkeypatch.setenv("BOS_POSTGRES_DSN", dsn)
    monkeypatch.setenv("BOS_CONFIG", str(write(".bos/config.toml", '[harness]\nchat_store = "PostgresChatStore"')))
    assert json.loads(boscli("chats", "migrate", "--from", "JsonlChatStore", "--json").stdout)["copied"] == 1
    copied = json.loads(boscli("memory", "migrate", "--scope", "main", "--json").stdout)
    assert copied == [{"scope": "main", "memories": 1}]
    async with BosApp(SELECTED, "elsewhere") as app:
        assert await app.services.chat_store.read("c") == records
        assert [each.text for each in await Memories(app.services, "", "main").newest(9)] == ["Ada likes tea"]
