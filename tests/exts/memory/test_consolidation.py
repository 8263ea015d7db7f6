import json

import pytest

from bos.core import AbortTurn, LLMResponse, OutputError
from bos.exts.memory.memories import Memories
from support.apps import scripted


def proposal(*facts, merges=()):
    return json.dumps({"facts": facts, "merges": [{"ids": ids, "text": text} for ids, text in merges]})


async def holding(app, *texts):
    memories = Memories.of(app.services, (await app.agent().prepare())[0], None, None)
    for text in texts:
        await memories.add(text)
    return memories


async def texts_of(memories):
    return sorted(each.text for each in await memories.newest(None))


def consolidate(app, chat_id=None):
    return app.registry.invoke("pep_memory_consolidator", "LLMMemoryConsolidator", agent=app.agent(), chat_id=chat_id)


async def test_facts_are_saved_duplicates_merged_and_each_message_read_once():
    reply = proposal("Ann lives in Oslo", merges=[([1, 2], "Ann likes and drinks tea")])
    async with scripted("Noted.", reply, "Fine.", proposal()) as app:
        memories = await holding(app, "Ann likes tea", "Ann drinks tea")
        await app.agent().run("c", "I moved to Oslo")
        done = await consolidate(app, "c")
        assert "I moved to Oslo" in app.script.sent[0]["content"]
        assert await texts_of(memories) == ["Ann likes and drinks tea", "Ann lives in Oslo"]
        assert [len(done.added), len(done.merged), len(done.removed), done.refused] == [1, 1, 1, 0]
        assert [chat.chat_id for chat in await app.services.chat_store.list_chats()] == ["c"]

        await consolidate(app, "c")
        assert len(app.script.requests) == 2
        await app.agent().run("c", "Hello again")
        await consolidate(app, "c")
        assert [each["text"] for each in json.loads(app.script.sent[0]["content"])["chat"]] == ["Hello again", "Fine."]


async def test_a_merge_that_loses_or_invents_anything_is_refused():
    before = ["Ann likes tea", "Ann does not like milk", "Ann writes C++", "Ann writes C"]
    merges = [
        ([1, 2], "Ann likes tea"),
        ([1, 2], "Ann likes tea and does like milk"),
        ([1, 2], "Ann never likes tea and does not like milk"),
        ([3, 4], "Ann writes C"),
        ([1, 99], "Ann likes tea"),
        ([1, 1], "Ann likes tea"),
        ([1, 2], ""),
    ]
    async with scripted(proposal("Made up, with no chat", merges=merges)) as app:
        memories = await holding(app, *before)
        assert (await consolidate(app)).refused == len(merges) + 1
        assert await texts_of(memories) == sorted(before)


async def test_after_an_unusable_reply_nothing_changes_and_the_chat_is_read_again():
    async with scripted("Noted.", "no JSON", '{"facts": 1}', proposal("Ann lives in Oslo", "", "x" * 3000)) as app:
        memories = await holding(app, "Ann likes tea")
        await app.agent().run("c", "I moved to Oslo")
        with pytest.raises(OutputError):
            await consolidate(app, "c")
        assert await texts_of(memories) == ["Ann likes tea"]
        assert (await consolidate(app, "c")).refused == 2
        assert await texts_of(memories) == ["Ann likes tea", "Ann lives in Oslo"]


async def test_a_long_chat_is_read_in_bounded_pieces():
    async with scripted(*["ok"] * 10, proposal(), proposal()) as app:
        for number in range(10):
            await app.agent().run("c", f"part-{number} " + "x" * 9000)
        await consolidate(app, "c")
        sent = [request["messages"][-1]["content"] for request in app.script.requests[10:]]
        assert max(map(len, sent)) < 25_000
        assert all(f"part-{number}" in "".join(sent) for number in range(10))


async def test_it_spends_the_chats_budget_and_stops_between_pieces():
    def costly(text):
        return LLMResponse(text, usage={"prompt_tokens": 60})

    config = {"options": {"session_budget": {"max_input_tokens": 100}}}
    async with scripted(*["Noted."] * 8, costly("no JSON"), costly(proposal()), "Unasked.", config=config) as app:
        for _ in range(8):
            await app.agent().run("c", "word " * 800)
        with pytest.raises(AbortTurn, match="120 of its 100"):
            await consolidate(app, "c")
        with pytest.raises(AbortTurn, match="120 of its 100"):
            await app.agent().run("c", "More")
