"""Today's code opens what version 1 wrote, and leaves alone what a later version wrote."""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp.shared.auth import OAuthToken

from bos.cli.gateway.state import State
from bos.config.trust import is_trusted, trust, trusted_folders
from bos.core import StoreError, job_queue
from bos.exts.automation.schedules import list_schedules
from bos.exts.evaluation.arena.settling import show_round
from bos.exts.evaluation.shadow.listing import list_captures, show_capture
from bos.exts.evaluation.shadow.promotion import roll_back
from bos.exts.ledger.listing import list_runs
from bos.exts.logs.command import logs
from bos.exts.memory.memories import Memories
from bos.exts.telegram.access import Access
from bos.exts.telegram.state import BotState, Place
from bos.exts.workspace.storage import Snapshots
from bos.sdk import BosApp, Workspace, list_chats
from bos.sdk.chats import undo_turn
from support.samples import (
    BOT_STATE,
    LONG_ID,
    TEXT,
    TRUSTED,
    check_any_backend,
    login_of,
    model,
    stopping_at_once,
    unpack,
)
from support.unattended import ended


@pytest.fixture(autouse=True)
def script():
    unpack()
    return model()


def opened():
    return BosApp(Workspace.from_discovery())


async def test_chats_mail_memories_runs_and_jobs(script):
    async with opened() as app:
        assert {row["chat_id"]: row["title"] for row in await list_chats(app.services)}[LONG_ID] == TEXT
        (rule,) = await (await job_queue(app.services)).jobs(kinds=["rule"])
        assert (rule.payload["v"], rule.payload["rule"], rule.payload["event"]["output"]) == (1, "tidy", "Old.")
        await (await job_queue(app.services)).cancel(rule.id)
    await check_any_backend(script, Workspace.from_discovery)


async def test_checkpoints_and_snapshots():
    async with opened() as app:
        assert list(Snapshots(app.services).of_chat("edit").files) == ["a.txt"]
        await undo_turn(app.services, "edit")
    assert Path("a.txt").read_text() == "before"


async def test_arena_rounds_captures_scorecards_and_promotions():
    async with opened() as app:
        round_ = await show_round(app.services, "last")
        assert (round_["prompt"], [each["answer"] for each in round_["candidates"]]) == (TEXT, ["Same."] * 2)
        (row,) = await list_captures(app.services)
        capture, (card,) = await show_capture(app.services, row["id"])
        assert (capture["prompt"], card["variant"]["name"]) == (TEXT, "new")
        assert await roll_back(app, lambda diff: None) == "new"
    assert 'model = "toy/old"' in Path(".bos/config.toml").read_text()


async def test_what_grants_access():
    async with opened() as app:
        tokens = await login_of(app.services).get_tokens()
    assert (tokens.access_token, tokens.refresh_token) == ("sample-access", "sample-refresh")
    assert (is_trusted(TRUSTED), trusted_folders()) == (True, [TRUSTED])
    assert Access(Path(".bos"), "telegram", ()).allows(7)
    assert (BotState(BOT_STATE).chat_id(Place(7)), BotState(BOT_STATE).handled) == ("7.n42", [1001])
    assert State.from_json(Path(".bos/gateway.state").read_bytes()).url == "http://127.0.0.1:8000"


def test_the_log():
    shown = CliRunner().invoke(logs, ["--json"], env={"BOS_TRUST_WORKSPACE": "1"}).stdout
    assert [*map(json.loads, shown.splitlines())] == [
        *map(json.loads, Path(".bos/logs/bos.jsonl").read_text().split("\n")[:-1])
    ]


def test_a_newer_log_is_refused():
    make_newer("logs/bos.jsonl")
    assert "newer BOS" in str(CliRunner().invoke(logs, env={"BOS_TRUST_WORKSPACE": "1"}).exception)


def make_newer(pattern):
    (file,) = Path(os.environ["BOS_HOME"] if pattern.startswith("~/") else ".bos").glob(pattern.removeprefix("~/"))
    if file.suffix == ".db":
        with closing(sqlite3.connect(file)) as db:
            db.execute("PRAGMA user_version = 2")
    else:
        file.write_text(
            "".join(json.dumps({**json.loads(each), "v": 2}) + "\n" for each in file.read_bytes().splitlines())
        )
    return file


async def receive(app):
    await (await app.services.get("mail_route")).bind("bob").receive()


async def enqueue(app):
    await (await job_queue(app.services)).enqueue("work")


def in_thread(function, *arguments):
    return lambda app: asyncio.to_thread(function, *arguments)


USES = {
    "messages/edit.jsonl": lambda app: app.agent().run("edit", "More."),
    "mailboxes/bob.jsonl": receive,
    "jobs/queue/jobs.db": enqueue,
    "memory/memories.db": lambda app: Memories(app.services, "", "BOS").add("More."),
    "checkpoints/*/turn.json": lambda app: undo_turn(app.services, "edit"),
    "shadow/promotions.jsonl": lambda app: roll_back(app, lambda diff: None),
    "shadow/scorecards/*": lambda app: list_captures(app.services),
    "telegram/bot-1.json": in_thread(BotState, BOT_STATE),
    "telegram/paired/telegram/7": in_thread(Access(Path(".bos"), "telegram", ()).pair, 7),
    "~/trusted/*": in_thread(trust, TRUSTED),
    "~/mcp-logins/*": lambda app: login_of(app.services).set_tokens(OAuthToken(access_token="other")),
}


@pytest.mark.parametrize("pattern", USES)
async def test_a_newer_format_is_refused_and_kept(pattern):
    content = (file := make_newer(pattern)).read_bytes()
    async with opened() as app:
        with pytest.raises(StoreError, match=r"newer BOS .* Upgrade BOS"):
            await USES[pattern](app)
    assert file.read_bytes() == content


async def test_a_listing_warns_of_what_is_newer_and_shows_the_rest():
    make_newer("messages/edit.jsonl")
    make_newer("runs/runs.jsonl")
    async with opened() as app:
        assert TEXT in [row["title"] for row in await list_chats(app.services)]
        assert (await list_runs(app.services))["runs"] == []
        assert ["newer BOS" in warning for warning in app.registry.warnings] == [True, True]


async def test_a_newer_job_is_not_run():
    async with opened() as app:
        queue = await job_queue(app.services)
        await queue.enqueue("agent_run", {"v": 2}, job_id="newer")
    async with stopping_at_once(Workspace.from_discovery()) as runtime:
        services = runtime.app.services
        assert "newer BOS" in (await ended(services, "newer")).error
        await (await job_queue(services)).enqueue("schedule", {"v": 2})
        with pytest.raises(StoreError, match="newer BOS"):
            await list_schedules(services)
