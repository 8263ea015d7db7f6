"""Three gateway processes answer 2,000 messages, while one is killed and PostgreSQL restarts: `make cluster-test`.

The file's name keeps it out of `make test`.
"""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import subprocess
import time
from collections import Counter

import aiohttp
from aiohttp import web

from bos.sdk import BosApp
from support.commands import BOSCLI, write
from support.model_server import says
from support.postgres import PostgresServer

NODES, CHATS, EACH = 3, 100, 20
TOTAL = CHATS * EACH
KEY = "the-key-of-every-node"
HARNESS = {"chat_store": "PostgresChatStore", "mail_route": "PostgresMailRoute", "job_runner": "PostgresJobRunner"}
CONFIG = """
    agents.main = { model = "openai/m", tools = { enabled = ["pay"] } }
    runtime.gateway = { port = 0, max_turns = 10 }
    [harness]
""" + "".join(f'    {kind} = "{name}"\n' for kind, name in HARNESS.items())
TOOL = """
    import asyncio, os
    from bos.core import ep_tool

    @ep_tool
    async def pay(message: str, attempt: int) -> str:
        \"\"\"Pay.\"\"\"
        with open(os.environ["PAYMENTS"], "a") as file:
            file.write(f"{message} {attempt} {os.getpid()}\\n")
        await asyncio.sleep(0.02)
        return "paid"
"""


class Model:
    """Calls the tool until it sees a result. So a finished call runs again if, and only if, its result is lost."""

    def __init__(self):
        self.answered = set()
        self.to_kill = {}
        """Processes, by their key for the model. Each dies when it next brings the result of a call."""

    async def complete(self, request):
        messages = (await request.json())["messages"]
        at = max(at for at, each in enumerate(messages) if each["role"] == "user")
        name = messages[at]["content"].split()[-1]
        results = [each["content"] for each in messages[at:] if each["role"] == "tool"]
        if results and (process := self.to_kill.pop(request.headers["authorization"].split()[-1], None)):
            process.kill()
        await asyncio.sleep(0.02)
        if "paid" in results:
            self.answered.add(name)
            reply = says(f"answer {name}")
        else:
            reply = says(calls=[("pay", {"message": name, "attempt": len(results)})])
        return web.Response(body=b"".join(reply.parts), content_type="text/event-stream")

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_post("/chat/completions", self.complete)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


@contextlib.contextmanager
def gateway(folder):
    write(folder / ".bos/extensions/pay.py", TOOL)
    env = os.environ | {
        "BOS_CONFIG": str(write(folder / ".bos/config.toml", CONFIG)),
        "OPENAI_API_KEY": f"key-of-{folder.name}",
    }
    command = [BOSCLI, "gateway", "start", "--foreground"]
    with subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def url_of(folder, process):
    state = folder / ".bos/gateway.state"
    await until(lambda: state.exists() or process.poll() is not None)
    return json.loads(state.read_text())["url"]


def names_in(chat):
    return [f"message-{chat}-{number}" for number in range(EACH)]


async def converse(session, urls, chat, retries):
    """Each message goes to the next node. One whose reply is lost is sent again, with the same id."""
    nodes = itertools.islice(itertools.cycle(urls), chat, None)
    for number, name in enumerate(names_in(chat)):
        # Most are only acknowledged. Every fifth waits for its answer, and so keeps the sending going to the end.
        manner = {"wait": False} if (chat + number) % 5 else {"stream": number % 2 == 0}
        while True:
            body = {"text": name, "message_id": name, **manner}
            try:
                async with session.post(f"{next(nodes)}/api/chats/{chat}/messages", json=body) as response:
                    text = await response.text()
            except aiohttp.ClientError:
                retries["no reply"] += 1
                continue
            if response.status != 503:
                break
            retries["503"] += 1
        assert response.status == (202 if "wait" in manner else 200), text
        if "stream" in manner:
            last = json.loads(text.strip().rpartition("\n")[2].removeprefix("data: "))
            assert (last["type"], last["text"]) == ("turn_end", f"answer {name}")


async def make_trouble(model, victim, postgres):
    await until(lambda: len(model.answered) > TOTAL * 0.25)
    model.to_kill["key-of-node-0"] = victim
    await until(lambda: victim.poll() == -signal.SIGKILL)
    await until(lambda: len(model.answered) > TOTAL * 0.55)
    await asyncio.to_thread(postgres.restart, 1)
    assert len(model.answered) < TOTAL


async def watch(session, url, chats, frames):
    """Until cancelled."""
    async with session.ws_connect(f"{url}/ws") as socket:
        for chat in chats:
            await socket.send_json({"type": "subscribe", "chat_id": str(chat)})
        async for frame in socket:
            frames.append(frame.json())


async def until_idle(session, url):
    while True:
        async with session.get(f"{url}/api/status") as response:
            if not any((await response.json())["turns"].values()):
                return
        await asyncio.sleep(0.1)


def check_chat(chat, records, runs):
    messages = [record["llm_message"] for record in records]
    said = [each["content"] for each in messages if each["role"] in ("user", "assistant") and each["content"]]
    assert said == [text for name in names_in(chat) for text in (name, f"answer {name}")]
    for name in names_in(chat):
        own = [record["llm_message"] for record in records if record["turn_id"] == name]
        *cut_off, last = [each["content"] for each in own if each["role"] == "tool"]
        assert last == "paid"
        assert all("interrupted" in each for each in cut_off), cut_off
        assert runs.pop((name, len(cut_off))) == 1
        assert all(runs.pop((name, attempt), 0) <= 1 for attempt in range(len(cut_off)))


async def test_every_acknowledged_message_is_answered_once_and_in_order(tmp_path, monkeypatch):
    model, retries, payments = Model(), Counter(), write(tmp_path / "payments", "")
    folders = [tmp_path / f"node-{number}" for number in range(NODES)]
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(400):
        postgres = stack.enter_context(PostgresServer())
        monkeypatch.setenv("BOS_POSTGRES_DSN", postgres.new_database())
        monkeypatch.setenv("OPENAI_BASE_URL", await stack.enter_async_context(model.serving()))
        monkeypatch.setenv("BOS_GATEWAY_API_KEY", KEY)
        monkeypatch.setenv("PAYMENTS", str(payments))
        processes = [stack.enter_context(gateway(folder)) for folder in folders]  # together, on an empty database
        urls = await asyncio.gather(*map(url_of, folders, processes))
        session = await stack.enter_async_context(aiohttp.ClientSession(headers={"authorization": f"Bearer {KEY}"}))

        watching = asyncio.create_task(watch(session, urls[1], range(CHATS), frames := []))
        await until(lambda: len(frames) == CHATS)
        started = time.monotonic()
        async with asyncio.TaskGroup() as group:
            group.create_task(make_trouble(model, processes[0], postgres))
            for chat in range(CHATS):
                group.create_task(converse(session, urls, chat, retries))
        await until(lambda: len(model.answered) == TOTAL)
        for url in urls[1:]:
            await until_idle(session, url)
        seconds = time.monotonic() - started
        watching.cancel()
        for process in processes[1:]:
            process.terminate()
            assert await asyncio.to_thread(process.wait) == 0

        async with BosApp({"harness": {"chat_store": HARNESS["chat_store"]}}) as app:
            chats = [await app.services.chat_store.read(str(chat)) for chat in range(CHATS)]

    lines = [line.split() for line in payments.read_text().splitlines()]
    runs = Counter((name, int(attempt)) for name, attempt, _ in lines)
    for chat, records in enumerate(chats):
        check_chat(chat, records, runs)
    ends = Counter(each["message_id"] for each in frames if each["type"] == "turn_end")
    assert set(ends.values()) == {1}, "A client that follows the chats saw a turn end twice."
    assert not runs, "These calls ran, and the chats do not show them."
    assert len({pid for *_, pid in lines}) == NODES
    resumed = sum("resumed" in record["metadata"] for records in chats for record in records)
    assert resumed, "The kill cut off no turn."
    print(f"\n{TOTAL} messages in {seconds:.0f} s; {resumed} turns resumed; sent again: {dict(retries)}")
