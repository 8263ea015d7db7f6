import asyncio
import json

import pytest

from bos.core import ProviderError
from bos.exts.ledger.listing import list_runs
from bos.sdk import show_chat
from support.apps import scripted, stored
from support.commands import boscli

LONG = "word " * 1000


async def test_the_next_turn_gets_the_summary_and_the_chat_gains_no_turn():
    async with scripted("noted", "They sent words.", "again") as app:
        await app.agent().run("c", LONG)
        before, after = await app.agent().compact("c")
        assert before > 1000 > after
        assert await app.agent().compact("c") == (after, after)
        await app.agent().run("c", "next")
        assert [each["content"][-16:] for each in app.script.sent] == ["They sent words.", "next"]
        assert stored()[0]["llm_message"]["content"] == LONG
        assert len((await show_chat(app.services, "c", cost=False))["turns"]) == 2
        assert '"compact"' in json.dumps(await list_runs(app.services))


async def test_a_failed_summary_raises_and_changes_nothing():
    async with scripted("noted", ProviderError("down")) as app:
        await app.agent().run("c", LONG)
        with pytest.raises(ProviderError):
            await app.agent().compact("c")
        assert not any(record["is_summary"] for record in stored())


async def test_it_waits_for_a_running_turn():
    asked, go = asyncio.Event(), asyncio.Event()

    async def slow():
        asked.set()
        await go.wait()
        return "late answer"

    async with scripted(slow, "Summary.") as app:
        turn = asyncio.create_task(app.agent().run("c", LONG))
        await asked.wait()
        asyncio.get_running_loop().call_soon(go.set)
        await app.agent().compact("c")
        await turn
        assert "late answer" in app.script.sent[0]["content"]


def test_the_command_names_a_missing_chat():
    done = boscli("chats", "compact", "nothing")
    assert done.returncode
    assert "There is no chat 'nothing'" in done.stderr
