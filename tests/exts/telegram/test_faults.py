"""A real gateway against a mock of the Bot API, for what the emulator lacks: errors, offsets and files."""

import asyncio
import json
import threading
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from bos.core import ConfigError
from bos.exts.telegram.access import Access
from bos.exts.telegram.text import LIMIT, Piece, Style, from_markdown, pieces_of, units
from support.gateways import serving
from support.model_server import Reply, chunk, says
from support.waiting import eventually

pytestmark = pytest.mark.xdist_group("telegram")


def error(status, description="No", **parameters):
    body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}
    return JSONResponse(body, status)


class Telegram:
    def __init__(self):
        self.updates, self.messages, self.files, self.documents = [], {}, {}, []
        self.count, self.confirms = 0, True
        self.faults = defaultdict(lambda: lambda fields: None)

    def say(self, text=None, user=1, **more):
        self.count += 1
        sender, chat = {"id": user, "is_bot": False, "first_name": "Ada"}, {"id": user, "type": "private"}
        message = {"message_id": self.count, "date": 1, "from": sender, "chat": chat, "text": text, **more}
        self.updates.append({"update_id": self.count, "message": message})

    def texts(self):
        return [each["text"] for each in self.messages.values()]

    async def download(self, request):
        content = self.files.get(request.path_params["name"])
        return Response(content, 200 if content else 500)

    async def call(self, request):
        method, result = request.path_params["method"], True
        async with request.form() as form:
            fields = dict(form)
            self.documents += [await each.read() for each in fields.values() if not isinstance(each, str)]
        if refusal := self.faults[method](fields):
            return refusal
        if method == "getMe":
            result = {"id": 42, "is_bot": True, "first_name": "Bot", "username": "TestBot"}
        elif method == "getUpdates":
            result = [each for each in self.updates if each["update_id"] >= int(fields.get("offset", 0))]
            self.updates = list(result) if self.confirms else self.updates
        elif method == "getFile":
            result = {"file_id": "f", "file_unique_id": "f", "file_path": fields["file_id"]}
        elif method == "deleteMessage":
            del self.messages[int(fields["message_id"])]
        elif method in ("sendMessage", "editMessageText", "sendDocument"):
            self.count += 1
            number = int(fields.get("message_id", self.count))
            self.messages[number] = {"text": "", **fields}
            result = {"message_id": number, "date": 1, "chat": {"id": 1, "type": "private"}}
        return JSONResponse({"ok": True, "result": result})


@pytest.fixture
async def api():
    mock = Telegram()
    routes = [Route("/bot{token}/{method}", mock.call, methods=["POST"]), Route("/file/{bot}/{name}", mock.download)]
    async with serving(Starlette(routes=routes)) as mock.url:
        yield mock


async def problem(client):
    return (await client.get("/api/status")).json()["channels"][0]["error"]


async def test_5000_emoji_are_split_and_rejected_styles_are_dropped(bot, api, server):
    api.faults["sendMessage"] = api.faults["editMessageText"] = lambda fields: "entities" in fields and error(400)
    server.script(f"**{'😀' * 5000}**")
    async with bot(api.url):
        api.say("Smile")
        await eventually(lambda: api.texts() == ["😀" * 2048, "😀" * 2048, "😀" * 904])


async def test_a_conflict_shows_without_the_token_and_clears(bot, api, token, caplog):
    api.faults["getUpdates"] = lambda fields: error(409, f"Conflict at /bot{token}/")
    async with bot(api.url) as client:
        shown = await eventually(lambda: problem(client))
        del api.faults["getUpdates"]
        api.say("/help")
        await eventually(api.texts)
        assert await problem(client) is None
    assert "409: another program" in shown
    assert "409" in caplog.text
    assert token[3:] not in shown + caplog.text


async def test_429_while_editing_resumes_in_the_same_message(bot, api, server):
    refusals = [error(429, retry_after=1)]
    api.faults["editMessageText"] = lambda fields: refusals and refusals.pop()
    server.script(Reply([chunk(content="One two"), go := threading.Event(), *says(" three").parts]))
    async with bot(api.url):
        api.say("Count")
        await eventually(api.texts)
        go.set()
        await eventually(lambda: api.texts() == ["One two three"])
    assert not refusals


async def test_an_answer_waits_for_a_restart_and_an_unconfirmed_update_is_not_repeated(bot, api, server):
    api.faults["sendMessage"], api.confirms = lambda fields: error(502), False
    server.script("Kept.")
    async with bot(api.url) as client:
        api.say("Hi")
        await eventually(lambda: problem(client))
    del api.faults["sendMessage"]
    async with bot(api.url):
        api.say("/stop")
        await eventually(lambda: sorted(api.texts()) == ["Kept.", "Nothing is running."])
    assert len(server.requests) == 1


async def test_a_blocked_bot_and_an_unreadable_update_hold_nothing_up(bot, api, server, caplog):
    api.faults["sendMessage"] = lambda fields: fields["chat_id"] == "1" and error(403, "bot was blocked")
    server.script(says(calls=[("Bash", {"command": "touch x"})]), "Lost.", "Seen.")
    async with bot(api.url):
        api.say("Unreadable", chat=None)
        api.say("Hi")
        await eventually(lambda: len(server.requests) == 2)
        api.say("Hi", user=2)
        await eventually(lambda: api.texts() == ["Seen."])
    assert "did not allow" in server.requests[1].body["messages"][-1]["content"]
    assert "bot was blocked" in caplog.text


async def test_photos_and_files_are_attached(bot, api, server, token, caplog):
    api.files = {"large": b"\xff\xd8\xff photo", "notes": b"Buy milk"}
    sizes = [{"file_id": name, "file_unique_id": name, "width": n, "height": n} for name, n in [("s", 1), ("large", 9)]]
    server.script("A photo.", "A list.")
    async with bot(api.url):
        api.say(photo=sizes, caption="What is it?")
        for name in "notes", "gone":
            api.say(document={"file_id": name, "file_unique_id": name, "file_name": f"../{name}.txt"})
        failure = "The file was not taken. The download failed. Send it again."
        await eventually(lambda: sorted(api.texts()) == ["A list.", "A photo.", failure])
    _, (caption, photo), _, notes = (each["content"] for each in server.requests[-1].body["messages"])
    assert (caption["text"], photo["image_url"]["url"][:15]) == ("What is it?", "data:image/jpeg")
    assert "Buy milk" in notes
    assert token[3:] not in caplog.text


async def test_a_long_command_comes_whole_as_a_file(bot, api, server):
    command = f"echo {'word ' * 4000}> the-end"
    server.script(says(calls=[("Bash", {"command": command})]), "Not run.")
    async with bot(api.url):
        api.say("Run it")
        (question,) = await eventually(lambda: [each for each in api.messages.values() if "reply_markup" in each])
        assert command.encode() in api.documents[0]
        data = json.loads(question["reply_markup"])["inline_keyboard"][0][-1]["callback_data"]
        query = {"id": "1", "chat_instance": "1", "data": data, "from": {"id": 1, "is_bot": False, "first_name": "A"}}
        api.updates.append({"update_id": 999, "callback_query": query})
        await eventually(lambda: api.texts()[-1] == "Not run.")
    assert not [each for each in api.messages.values() if "reply_markup" in each]


async def test_an_update_is_not_confirmed_before_it_is_taken(bot, api, monkeypatch):
    async def hang(*arguments, **options):
        sending.set()
        await asyncio.Event().wait()

    sending = asyncio.Event()
    monkeypatch.setattr("bos.gateway.channels.RunningChannel.send", hang)
    async with bot(api.url):
        api.say("Hi")
        await asyncio.wait_for(sending.wait(), 30)
    assert len(api.updates) == 1


async def test_a_missing_token_is_named_at_the_start(bot, api, monkeypatch):
    monkeypatch.delenv("MY_BOT")
    with pytest.raises(ConfigError, match="Set MY_BOT"):
        async with bot(api.url):
            pass


def test_replies_to_strangers_are_rationed(tmp_path):
    access = Access(tmp_path, "tg", ())
    assert sum(access.may_tell(user) for user in [1, 1, *range(2, 100)]) == 20


@given(st.sampled_from(["😀", "👨‍👩‍👧", "👍🏽", "🇫🇷", "e\u0301", "word ", "a line\n"]), st.integers(0, 12))
def test_splitting_loses_nothing_and_parts_no_character(cluster, shift):
    text = "x" * shift + cluster * 2500
    pieces = pieces_of([(text, "pre")])
    assert "".join(each.text for each in pieces) == text
    assert all(each.text.endswith(cluster) and units(each.text) <= LIMIT for each in pieces)
    assert all(each.styles == (Style("pre", 0, units(each.text)),) for each in pieces)


def test_markdown_becomes_ranges():
    styles = Style("bold", 0, 2), Style("code", 3, 3), Style("pre", 15, 5)
    assert pieces_of(list(from_markdown("# 😀\n`a<b` 2**3**4\n```py\n**x**\n```"))) == [
        Piece("😀\na<b 2**3**4\n**x**", styles)
    ]
