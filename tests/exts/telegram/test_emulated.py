"""A real gateway against npm's telegram-test-api."""

import asyncio
import json
import os
import subprocess
import threading
from pathlib import Path

import httpx2
import pytest

from support.commands import BOSCLI, write
from support.model_server import Reply, chunk, says
from support.waiting import eventually

MODULES = Path(__file__).parents[3] / ".tools/telegram/node_modules"
pytestmark = [
    pytest.mark.xdist_group("telegram"),
    pytest.mark.skipif(
        not (MODULES / "telegram-test-api").is_dir() and os.environ.get("CI") != "true",
        reason="the emulator is not installed. Run: npm install --prefix .tools/telegram telegram-test-api@4.2.1",
    ),
]


@pytest.fixture(scope="module")
def url():
    command, env = ["node", Path(__file__).with_name("emulator.js")], {**os.environ, "NODE_PATH": str(MODULES)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@pytest.fixture
async def phone(url, token):
    class Phone:
        async def post(self, path, user, **fields):
            sender = {"id": user, "is_bot": False, "first_name": f"User{user}"}
            await client.post(path, json={"botToken": token, "from": sender, **fields})

        async def say(self, text, user=1, chat=None):
            place = {"id": chat or user, "type": "group" if chat else "private"}
            await self.post("/sendMessage", user, text=text, chat=place, date=1)

        async def press(self, button, user=1):
            message = {"message_id": 0, "date": 1, "chat": {"id": -5, "type": "group"}}
            await self.post("/sendCallback", user, data=button["callback_data"], message=message)

        async def messages(self):
            history = (await client.post("/getUpdatesHistory", json={"token": token})).json()["result"]
            return [each["message"] for each in history if "chat_id" in each.get("message", ())]

        async def texts(self):
            return [each["text"] for each in await self.messages()]

        async def sees(self, text):
            async def look():
                return [each for each in await self.messages() if text in each["text"]]

            return (await eventually(look))[-1]

    async with httpx2.AsyncClient(base_url=url) as client:
        yield Phone()


async def test_a_stranger_learns_only_their_id_until_paired(bot, url, phone, server):
    async def telegram(*arguments):
        command = [BOSCLI, "telegram", "-c", ".bos/config.toml", *arguments]
        return (await asyncio.to_thread(subprocess.run, command, stdout=subprocess.PIPE, check=True)).stdout

    write(".bos/config.toml", '[runtime]\nactors.main.agent="BOS"\nchannels=[{type="TelegramChannel",channel_id="tg"}]')
    server.script("Welcome.")
    async with bot(url, users=()):
        for text in "Hello", "/new":
            await phone.say(text, user=7)
        await phone.say("Hello", user=8, chat=-5)
        await phone.say("Hello", user=9)
        await phone.sees("9")
        assert sorted(await phone.texts()) == ["Your Telegram user id is 7.", "Your Telegram user id is 9."]
        await telegram("allow", "7")
        await phone.say("Again", user=7)
        await phone.sees("Welcome.")
        assert '"name": "User7"' in server.requests[0].body["messages"][0]["content"]
        assert json.loads(await telegram("list", "--json")) == [{"channel_id": "tg", "user_id": 7, "source": "paired"}]
        await telegram("revoke", "7")
        await phone.say("Still here?", user=7)
        await phone.say("Hello", user=10)
        await phone.sees("10")
    assert len(server.requests) == 1


async def test_an_answer_grows_in_one_message_under_its_actors_name(bot, url, phone, server):
    server.script(Reply([chunk(content="One two"), go := threading.Event(), *says(" **three**").parts]))
    async with bot(url, actors=("main", "critic")):
        await phone.say("@TestBot @critic Count")
        await phone.sees("One …")
        go.set()
        assert (await phone.sees("three"))["entities"][-1] == {"type": "bold", "offset": 15, "length": 5}
        assert await phone.texts() == ["Critic\nOne two three"]


async def test_only_an_allowed_user_can_approve_in_a_group(bot, url, phone, server):
    server.script(says(calls=[("WriteFile", {"path": "a.txt", "content": "<b>`new`</b>\n"})]), "Written.")
    async with bot(url):
        await phone.say("Write it", chat=-5)
        allow, _, deny = (await phone.sees("+<b>`new`</b>"))["reply_markup"]["inline_keyboard"][0]
        await phone.press(deny, user=7)
        await phone.press(allow, user=2)
        await phone.sees("Written.")
        await phone.sees("Allowed.")
    assert Path("a.txt").exists()


async def test_stop_and_new_which_outlasts_a_restart(bot, url, phone, server):
    server.script(Reply([chunk(content="Long story"), never := threading.Event()]), "Fresh.")
    async with bot(url):
        await phone.say("Old question")
        await phone.sees("Long")
        await phone.say("/stop@TestBot")
        await phone.sees("Stopped.")
        never.set()
        await phone.say("/new")
        await phone.sees("new chat")
    async with bot(url):
        await phone.say("New question")
        await phone.sees("Fresh.")
    assert [each["content"] for each in server.requests[-1].body["messages"][1:]] == ["New question"]
