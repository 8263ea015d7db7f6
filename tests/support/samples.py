"""The samples of stored data in tests/formats: what they hold, and how they are written.

For a new version, run this in tests/: python -m support.samples v2. A sample that was released is never changed.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from bos.cli.gateway.state import Options, State
from bos.config.trust import trust
from bos.core import Envelope, ep_provider, state_in
from bos.exts.automation import schedules
from bos.exts.automation.runs import enqueue_run
from bos.exts.evaluation.arena.running import run_round
from bos.exts.evaluation.shadow.promotion import promote
from bos.exts.evaluation.shadow.replaying import replay
from bos.exts.evaluation.shadow.storage import Store
from bos.exts.ledger.listing import list_runs
from bos.exts.mcp_client.definition import Definition
from bos.exts.memory.memories import Memories
from bos.exts.telegram.access import Access
from bos.exts.telegram.state import BotState, Place
from bos.gateway import Gateway
from bos.sdk import BosApp, Workspace
from bos.testing import ScriptedProvider, calls
from support.commands import write
from support.contests import answers
from support.postgres import PostgresServer, binaries
from support.unattended import ended
from support.waiting import eventually

FORMATS = Path(__file__).parents[1] / "formats"
TEXT = "Café ☕"
TRUSTED = Path("/srv/bos-sample")
LONG_ID = "long" * 60
VARIANT = {"name": "new", "model": "toy/new"}
BOT_STATE = Path(".bos/telegram/bot-1.json")
ON_POSTGRES = {"chat_store": "PostgresChatStore", "mail_route": "PostgresMailRoute", "job_runner": "PostgresJobRunner"}
_HERE = b"/WORKSPACE"
_NOT_DATA = ("*.lock", "gateway.key", "identity", "swept", ".pruned", "latest", "cache", "bells")
_CONFIG = """
    [agent.defaults]
    model = "toy/old"

    [permissions]
    skip_requests = true

    [options.arena]
    retention_days = 36500

    [[options.automation.rules]]
    name = "tidy"
    event = "turn_ended"
    match = { chat_id = "ruled" }
    action = { type = "compact" }

    [learning.shadow]
    enabled = true
    allow_sessions = ["captured"]
    retention_days = 36500
    scorers = ["Latency"]
    variants = [{ name = "new", model = "toy/new" }]
"""


def unpack(version="v1"):
    """Make the current folder the sample's workspace, and fill BOS_HOME."""
    here = os.fsencode(Path.cwd().resolve())
    for name, target in ("workspace", "."), ("home", os.environ["BOS_HOME"]):
        _copy(FORMATS / version / name, Path(target), _HERE, here)
    os.rename("bos", ".bos")  # many people have git ignore every .bos


def _copy(source, target, old, new):
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(*_NOT_DATA), dirs_exist_ok=True)
    for file in target.rglob("*"):
        if file.is_file() and file.suffix != ".db" and file.parent.name != "captures":  # these hold offsets
            file.write_bytes(file.read_bytes().replace(old, new))


def model(*replies):
    script = ScriptedProvider(*replies)
    ep_provider(name="toy")(script.provide)
    return script


def on_postgres():
    return Workspace({"agent": {"defaults": {"model": "toy/old"}}, "harness": ON_POSTGRES})


def login_of(services):
    from bos.exts.mcp_client.oauth import LoginFile

    return LoginFile(Definition("docs", {"type": "http", "url": "https://mcp.example/", "auth": "oauth"}, services))


@asynccontextmanager
async def stopping_at_once(workspace):
    async with Gateway(workspace) as gateway:
        gateway.drain_seconds = 0
        yield gateway.current


async def _write_what_any_backend_keeps(script, workspace):
    asked = asyncio.Event()

    async def hang():
        asked.set()
        await asyncio.Event().wait()

    script.replies.append([hang])
    async with stopping_at_once(workspace()) as runtime:
        await runtime.submit("inbox", f"Unanswered {TEXT}")
        await asked.wait()
    async with BosApp(workspace()) as app:
        services = app.services
        script.replies += [calls(("Tasks", {"tasks": [{"text": TEXT, "status": "pending"}]})), answers("Noted.")]
        await app.agent().run("Chat:1", TEXT)
        await Memories(services, "", "BOS").add(TEXT)
        await (await services.get("mail_route")).deliver(Envelope("ann", "bob", {"text": TEXT}, "c"))
        await enqueue_run(services, f"Queued {TEXT}", surface="nanite", chat_id="queued", job_id="run")
        fields = {"name": "leap", "cron": "0 0 29 2 *", "prompt": TEXT}
        await schedules.save(services, await schedules.new_schedule(services, fields))


async def check_any_backend(script, workspace):
    """All that the function above left is there, and a gateway takes up the unfinished work."""
    script.replies += ["Late."] * 3  # the third is for a schedule that has come due since
    async with BosApp(workspace()) as app:
        services = app.services
        records = await services.chat_store.read("Chat:1")
        assert (records[0]["llm_message"]["content"], records[-1]["llm_message"]["content"]) == (TEXT, "Noted.")
        assert [task["text"] for task in state_in(records)["tasks"]] == [TEXT]
        assert [each.text for each in await Memories(services, "", "BOS").search("cafe", 5)] == [TEXT]
        mail = await (await services.get("mail_route")).bind("bob").receive()
        assert mail[:4] == ("ann", "bob", {"text": TEXT}, "c")
        (run,) = (await list_runs(services, session_id="Chat:1"))["runs"]
        assert (run["status"], run["usage"]["total_tokens"]) == ("completed", 12)
        (schedule,) = await schedules.list_schedules(services)
        assert (schedule["name"], schedule["cron"], schedule["prompt"]) == ("leap", "0 0 29 2 *", TEXT)
    async with stopping_at_once(workspace()) as runtime:
        services = runtime.app.services

        async def is_answered():
            return (await services.chat_store.read("inbox"))[-1]["llm_message"]["content"] == "Late."

        assert (await ended(services, "run")).result == "Late."
        await eventually(is_answered)
    assert all(f"{word} {TEXT}" in str(script.requests) for word in ("Queued", "Unanswered"))


async def _write_files(script):
    from mcp.shared.auth import OAuthToken

    write(".bos/config.toml", _CONFIG)
    await _write_what_any_backend_keeps(script, Workspace.from_discovery)
    async with BosApp(Workspace.from_discovery()) as app:
        services = app.services
        write("a.txt", "before")
        script.replies += [calls(("EditFile", {"path": "a.txt", "old_string": "before", "new_string": "after"})), "Ok."]
        await app.agent().run("edit", "Edit.")
        for chat_id in LONG_ID, "ruled", "captured":
            script.replies.append(answers("Old."))
            await app.agent().run(chat_id, TEXT)
        script.replies += [answers("Same.")] * 2
        await run_round(services, TEXT, ["toy/a", "toy/b"])
        script.replies.append(answers("New."))
        await replay(services, Store(services).names()[0], VARIANT)
        await promote(app, "new", lambda diff: None)
        await login_of(services).set_tokens(OAuthToken(access_token="sample-access", refresh_token="sample-refresh"))
        Access(services.bos_dir, "telegram", ()).pair(7)
    (bot := BotState(BOT_STATE)).start_chat(Place(7), 42)
    await bot.save(1001)
    trust(TRUSTED)
    options = Options(None, os.getcwd(), [], False, None)
    state = State(1, 8000, "127.0.0.1", "http://127.0.0.1:8000", os.getcwd(), "BOS_GATEWAY_API_KEY", [], options)
    write(".bos/gateway.state", state.as_json())


def _dump(script):
    with PostgresServer() as server:
        dsn = os.environ["BOS_POSTGRES_DSN"] = server.new_database()
        asyncio.run(_write_what_any_backend_keeps(script, on_postgres))
        dump = subprocess.check_output([binaries() / "pg_dump", "--no-owner", "--inserts", dsn], text=True)
    # These lines are comments, or differ between versions of PostgreSQL.
    return re.sub(r"(?m)^(--.*|\\.*|SET (?!check_function_bodies).*;|)\n", "", dump)


def _write_sample(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        os.environ.update(BOS_HOME=str(root / "home"), BOS_GLOBAL_CONFIG=str(root / "config"))
        for name in "home", "workspace", "node":
            (root / name).mkdir()
        script = model()
        os.chdir(root / "workspace")
        asyncio.run(_write_files(script))
        os.rename(".bos", "bos")
        for name in "workspace", "home":
            _copy(root / name, target / name, os.fsencode(root / "workspace"), _HERE)
        os.chdir(root / "node")
        (target / "postgres.sql").write_text(_dump(script), encoding="utf-8")


if __name__ == "__main__":
    _write_sample(FORMATS / sys.argv[1])
