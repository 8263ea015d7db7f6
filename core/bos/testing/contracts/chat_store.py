"""The contract of `ep_chat_store`."""

import asyncio
import time
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from typing import Any

from bos.core import SUBCHAT, ChatRecord, ChatStore
from bos.testing.contracts.base import (
    AWKWARD_JSON,
    AWKWARD_NAMES,
    AWKWARD_TEXT,
    Contract,
    check,
    is_still_waiting,
    running,
    skip_unless,
)


def _record(content: Any, created_at: str = "2025-01-02T03:04:05.678901+00:00") -> ChatRecord:
    message = {"role": "user", "content": content}
    return {"llm_message": message, "created_at": created_at, "turn_id": "t1", "is_summary": False, "metadata": {}}


def _varied() -> list[ChatRecord]:
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}, "signature": "s"}
    return [
        _record(AWKWARD_TEXT),
        _record([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 300_000}}]),
        {**_record(None), "llm_message": {"role": "assistant", "content": None, "tool_calls": [call]}},
        {**_record(None), "llm_message": {"role": "tool", "tool_call_id": "c1", "content": ""}},
        {**_record("a summary"), "is_summary": True, "turn_id": None, "metadata": {"any": AWKWARD_JSON}},
    ]


async def _contents(store: ChatStore, chat_id: str = "chat") -> list[Any]:
    return [each["llm_message"]["content"] for each in await store.read(chat_id)]


async def _listed(store: ChatStore) -> list[str]:
    return sorted(each.chat_id for each in await store.list_chats())


class ChatStoreContract(Contract):
    """Tests that any `ep_chat_store` must pass."""

    point = "ep_chat_store"

    durable = True
    """Whether chats outlast the app."""

    @check
    async def test_an_unknown_chat_is_empty(self) -> None:
        async with self._service() as store:
            assert list(await store.read("chat")) == [], "read() of an unknown chat must give no records"
            await store.append("chat", [])
            await store.delete("other")
            assert await _listed(store) == [], "list_chats() must give only the chats that have a record"

    @check
    async def test_records_come_back_unchanged(self) -> None:
        async with self._service() as store:
            await store.append("chat", _varied())
            records = list(await store.read("chat"))
        assert records == _varied(), "read() must give every field of every record as it was appended"
        assert records[-1]["is_summary"] is True, "is_summary must come back as a bool"

    @check
    async def test_records_keep_the_order_of_appending(self) -> None:
        async with self._service() as store:
            for batch in range(12):  # with a clock that goes back, and records that are equal
                pair = [_record(str(batch), f"20{40 - batch}-01-01T00:00:00+00:00")] * 2
                await store.append("chat", pair)
            expected = [str(batch) for batch in range(12) for _ in range(2)]
            assert await _contents(store) == expected, "read() must give all records in the order of appending"

    @check
    async def test_a_long_chat_is_read_whole(self) -> None:
        async with self._service() as store:
            await store.append("chat", [_record(str(number)) for number in range(1200)])
            await store.append("chat", [{**_record("summary"), "is_summary": True}])
            count = len(await store.read("chat"))
        assert count == 1201, "read() must give every record, those before a summary too"

    @check
    async def test_lists_are_not_shared_with_the_caller(self) -> None:
        async with self._service() as store:
            given = [_record("one")]
            await store.append("chat", given)
            given.clear()
            earlier = await store.read("chat")
            assert len(earlier) == 1, "append() must not keep the caller's list"
            await store.append("chat", [_record("two")])
            assert len(earlier) == 1, "what read() returned must not grow with later appends"

    @check
    async def test_any_id_is_a_chat_of_its_own(self) -> None:
        async with self._service() as store:
            for chat_id in AWKWARD_NAMES:
                await store.append(chat_id, [_record(chat_id)])
            for chat_id in AWKWARD_NAMES:
                assert await _contents(store, chat_id) == [chat_id], f"the chat {chat_id!r} is mixed up with another"
            assert await _listed(store) == sorted(AWKWARD_NAMES), "list_chats() must give each id as it was given"
            for at, chat_id in enumerate(AWKWARD_NAMES, 1):
                await store.delete(chat_id)
                assert await _listed(store) == sorted(AWKWARD_NAMES[at:]), f"delete({chat_id!r}) must remove it alone"

    @check
    async def test_a_chat_is_listed_once_with_the_time_of_its_last_change(self) -> None:
        async with self._service() as store:
            for chat_id in ("first", "second", "first"):
                await store.append(chat_id, [_record("hi", time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime()))])
                await asyncio.sleep(0.05)
            assert await _listed(store) == ["first", "second"], "list_chats() must give each chat once"
            times = {each.chat_id: each.updated_at for each in await store.list_chats()}
        assert isinstance(times["first"], int | float), "updated_at must be seconds since the epoch"
        assert abs(times["first"] - time.time()) < 600, "updated_at must be seconds since the epoch"
        assert times["first"] >= times["second"], "updated_at must follow the last append"

    @check
    async def test_find_chats_gives_the_newest_with_a_prefix(self) -> None:
        async with self._service() as store:
            skip_unless(hasattr(store, "find_chats"), "it has no find_chats()")
            newest_first = ["a%", child := f"a{SUBCHAT}1", "b", "A", "ab"]
            for chat_id in reversed(newest_first):
                await store.append(chat_id, [_record("hi", datetime.now(UTC).isoformat())])
                await asyncio.sleep(0.03)
            for prefix, subagents, limit, expected in [
                ("", True, None, newest_first),
                ("a", True, None, ["a%", child, "ab"]),
                ("a%", True, None, ["a%"]),
                ("", False, 2, ["a%", "b"]),
            ]:
                found = [
                    each.chat_id for each in await store.find_chats(prefix=prefix, subagents=subagents, limit=limit)
                ]
                assert found == expected, f"find_chats({prefix=}, {subagents=}, {limit=}) must give {expected}"

    @check
    async def test_may_contain_hides_no_match(self) -> None:
        async with self._service() as store:
            skip_unless(hasattr(store, "may_contain"), "it has no may_contain()")
            await store.append("chat", [_record('Été: "Ada"\n100%'), *_varied()])
            for text in ("ada", "ÉTÉ", '"Ada"\n100%', "a summary", '{"a": 1}'):
                assert await store.may_contain("chat", text), f"may_contain() must be true for {text!r}"

    @check
    async def test_a_deleted_chat_starts_afresh(self) -> None:
        async with self._service() as store:
            await store.append("chat", [_record("old")])
            await store.read("chat")
            await store.delete("chat")
            assert await _contents(store) == [], "a deleted chat must have no records"
            await store.append("chat", [_record("new")])
            assert await _contents(store) == ["new"], "a deleted chat's id must be usable again"

    @check
    async def test_concurrent_appends_lose_nothing(self) -> None:
        async with self._service() as store:
            # The results of parallel tool calls arrive like this, inside the turn's lock.
            async with getattr(store, "lock", nullcontext)("chat"):
                await asyncio.gather(*(store.append("chat", [_record(f"{number:02}")]) for number in range(16)))
            await asyncio.gather(*(store.append(f"chat-{number}", [_record("hi")]) for number in range(16)))
            assert sorted(await _contents(store)) == [f"{n:02}" for n in range(16)], "concurrent appends lost records"
            assert len(await _listed(store)) == 17, "concurrent appends lost chats"

    @check
    async def test_an_agent_remembers_its_chat(self) -> None:
        async with self._service_app(replies=["Hello, Ada.", "Ada."]) as app:
            await self._soon(app.aask("I am Ada."), "a turn hangs: read() and append() must work inside lock()")
            await self._soon(app.aask("Who am I?"), "the second turn hangs: lock() must be released on exit")
            sent = [message["content"] for message in app.script.sent]
        assert sent == ["I am Ada.", "Hello, Ada.", "Who am I?"], "the second turn must see the first"

    @check
    async def test_chats_survive_a_restart(self) -> None:
        skip_unless(self.durable, "durable is False")
        async with self._service() as store:
            for chat_id in ("chat", "gone"):
                await store.append(chat_id, _varied())
            await store.delete("gone")
        async with self._service() as store:
            assert await _listed(store) == ["chat"], "appends and deletions must survive a restart"
            await store.append("chat", [_record("later")])
            assert list(await store.read("chat")) == [*_varied(), _record("later")], "a restart changed the records"

    @check
    async def test_the_lock_keeps_another_app_out_of_that_chat_alone(self) -> None:
        async def turn(store: ChatStore, chat_id: str) -> list[Any]:
            async with store.lock(chat_id):
                return await _contents(store, chat_id)

        async with self._service() as first, self._service() as second:
            self._require_lock(first)
            await second.read("chat")  # a store that caches must notice the change below
            lock = first.lock("chat")
            await lock.__aenter__()
            async with running(turn(second, "chat")) as waiter:
                try:
                    assert await is_still_waiting(waiter), "lock() must keep out another app that uses the same data"
                    await self._soon(turn(second, "other"), "the lock of one chat must not hold up another chat")
                    await first.append("chat", [_record("hi")])
                finally:
                    await lock.__aexit__(None, None, None)
                seen = await self._soon(waiter, "lock() must be released on exit")
        assert seen == ["hi"], "the next holder of the lock must see what the last one appended"

    @check
    async def test_a_failed_turn_keeps_its_records_and_frees_the_lock(self) -> None:
        async def turn(store: ChatStore, text: str) -> None:
            with suppress(InterruptedError):
                async with store.lock("chat"):
                    await store.append("chat", [_record(text)])
                    raise InterruptedError

        async with self._service() as first, self._service() as second:
            self._require_lock(first)
            async with first.lock("chat"), running(turn(second, "cancelled")) as waiter:
                await is_still_waiting(waiter)
            for store, text in (first, "one"), (second, "two"), (first, "three"):
                await self._soon(turn(store, text), "an error, or a cancelled wait, must leave the lock free")
            assert await _contents(first) == ["one", "two", "three"], "an error inside lock() must not undo appends"

    def _require_lock(self, store: ChatStore) -> None:
        skip_unless(self.durable, "durable is False")
        skip_unless(getattr(type(store), "lock", ChatStore.lock) is not ChatStore.lock, "the store has no lock()")
