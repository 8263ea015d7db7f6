import asyncio
import json
import os
from pathlib import Path

import pytest

from bos.core import BosError, ProviderError, StoreError, hookimpl
from bos.exts.evaluation.arena.combining import files_from, merge, stitch
from bos.exts.evaluation.arena.running import run_round
from bos.exts.evaluation.arena.settling import accept, dismiss, list_rounds, show_round
from bos.exts.evaluation.arena.view import side_by_side
from bos.exts.evaluation.shadow.ranking import ModelScore
from bos.exts.tools import checkpoints
from bos.sdk import show_chat
from bos.sdk.chats import delete_chat, undo_turn
from support.commands import boscli, write
from support.contests import allow, answers, contest, enter, runs, writes
from support.gateways import gateway, until
from support.mcp_serving import configure, connected, text_of
from support.model_server import says

BOTH = ["toy/a", "toy/b"]


def arena(**options):
    return {"options": {"arena": options}}


def files():
    return {each.name: (each.read_bytes(), each.stat().st_mode) for each in Path().iterdir() if each.is_file()}


async def test_candidates_run_at_once_and_only_the_accepted_one_counts():
    together = asyncio.Barrier(2)

    async def meeting():
        await asyncio.wait_for(together.wait(), 20)
        return ""

    write("x.txt", "old")
    good, bad = (writes({"x.txt": text}, f"Made {text} [/b] \x1b[2J") for text in ("good", "bad"))
    scripts = {"a": [[meeting, bad[0]], bad[1]], "b": [[meeting, good[0]], good[1]], "c": [ProviderError("down")]}
    async with contest(first=[answers("Hello.")], **scripts) as app:
        services = app.services
        await app.agent().run("c", "Earlier.", llm_args={"model": "toy/first"})
        round_ = await run_round(services, "Fix.", [*BOTH, "toy/c"], verify="grep good x.txt", chat_id="c")
        assert [(each["passed"], each["error"]) for each in round_["candidates"]] == [
            (False, None),
            (True, None),
            (False, "down"),
        ]
        assert app.models["a"].sent[0]["content"] == "Earlier."
        assert Path("x.txt").read_text() == "old"
        assert len((await show_chat(services, "c"))["turns"]) == 1
        shown = side_by_side(round_, 120).splitlines()
        assert any("+bad" in line and "+good" in line for line in shown)
        assert any(r"[/b] \x1b[2J" in line for line in shown)
        assert max(map(len, side_by_side(round_, 60).splitlines())) <= 60
        with pytest.raises(BosError, match="failed, so it has no answer"):
            await accept(services, "last", "3")
    async with contest() as app:
        assert (await accept(app.services, round_["id"], "toy/b"))["accepted"] == "2"
        assert Path("x.txt").read_text() == "good"
        chat = await show_chat(app.services, "c")
        assert [each["text"][:9] for each in chat["turns"][1]["messages"]] == ["Fix.", "Made good"]
        assert chat["usage"]["total_tokens"] == 5 * 12
        with pytest.raises(BosError, match="is accepted"):
            await accept(app.services, "last", "1")
        await delete_chat(app.services, "c")
        assert await list_rounds(app.services) == []


async def test_erasing_a_chat_removes_only_its_own_rounds():
    chats = ['café "1"', "café", "🦓" * 499, "🦓" * 500]
    async with contest(a=[answers("Done.")] * len(chats)) as app:
        for chat_id in chats:
            await run_round(app.services, "Go.", ["toy/a"], chat_id=chat_id)
        while chats:
            await app.services.erase_chat(chats.pop(0))
            assert [each["chat_id"] for each in await list_rounds(app.services)] == chats[::-1]


async def test_accepting_is_all_or_nothing_and_can_be_undone(monkeypatch):
    for name in ("gone", "mode", "text"):
        write(name, "one")
    os.chmod("gone", 0o666)
    before, real_write = files(), checkpoints.write_atomically

    def full_disk(path, content, **options):
        if content == b"two\n":
            raise OSError(28, "No space left on device")
        real_write(path, content, **options)

    async def broken_store(*arguments):
        raise StoreError("The store is away.")

    async with contest(a=runs("rm gone; chmod 755 mode; echo two > text; mkdir d; printf 'a\\0' > d/bin")) as app:
        services = app.services
        await run_round(services, "Go.", ["toy/a"], approve=allow)
        write("text", "mine")
        with pytest.raises(BosError, match="has since changed text"):
            await accept(services, "last", "1")
        write("text", "one")
        for failure in (checkpoints, "write_atomically", full_disk), (services.chat_store, "append", broken_store):
            with monkeypatch.context() as patch:
                patch.setattr(*failure)
                with pytest.raises(StoreError):
                    await accept(services, "last", "1")
            assert files() == before
            assert not Path("d").exists()
            assert not await services.chat_store.list_chats()
        await accept(services, "last", "1")
        assert files() == {"mode": (b"one", 0o100755), "text": (b"two\n", before["text"][1])}
        assert Path("d/bin").read_bytes() == b"a\0"
        await undo_turn(services)
    assert files() == before
    assert not Path("d").exists()


async def test_after_an_undo_another_candidate_can_be_accepted():
    write("x", "old")
    async with contest(a=writes({"x": "a", "new": "a"}), b=writes({"x": "b"})) as app:
        services = app.services
        await run_round(services, "Go.", BOTH, chat_id="my chat")
        assert "boscli chats undo 'my chat'" in side_by_side(await accept(services, "last", "1"), 120)
        write("x", "old")
        with pytest.raises(BosError, match="boscli chats undo 'my chat'"):  # `new` is still there
            await accept(services, "last", "2")
        await undo_turn(services)
        assert "undo" not in side_by_side(await show_round(services, "last"), 120)
        await accept(services, "last", "2")
        assert (await list_rounds(services))[0]["accepted"] == "2"
    assert (files().keys(), Path("x").read_text()) == ({"x"}, "b")


async def test_protected_files_need_a_persons_say_also_under_auto_select():
    async with contest(config=arena(auto_select_policy="first_passing"), a=runs("touch bos.toml .env ok")) as app:
        round_ = await run_round(app.services, "Go.", ["toy/a"], approve=allow)
        assert (round_["status"], files()) == ("open", {})
        assert "protected files: .env, bos.toml" in round_["auto_select"]
        await accept(app.services, "last", "1", allow_protected=True)
    assert files().keys() == {"bos.toml", ".env", "ok"}


@pytest.mark.parametrize(
    ("policy", "needed", "winner"),
    [
        ("off", 1, None),
        ("first_passing", 3, "2"),
        ("first_passing", 4, None),
        ("lowest_cost", 1, "3"),
        ("lowest_latency", 1, "4"),
        ("eval_shadow", 2, "4"),
        ("eval_shadow", 3, None),
    ],
)
async def test_auto_select(policy, needed, winner, monkeypatch):
    @hookimpl
    def bos_price(model, usage):
        return {"toy/a": 0.0, "toy/b": 2.0, "toy/c": 1.0}.get(model)

    async def model_scores(services, chat_id, prompt):
        scores = {"toy/a": ModelScore(1, ["x"]), "toy/b": ModelScore(0.5, ["j"]), "toy/d": ModelScore(0.9, [])}
        return scores if (chat_id, prompt) == ("c", "Go.") else {}

    async def later():
        await asyncio.sleep(0.3 if policy == "lowest_latency" else 0)
        return "Yes"

    monkeypatch.setattr("bos.exts.evaluation.shadow.ranking.model_scores", model_scores)
    config = arena(auto_select_policy=policy, auto_select_min_passing=needed, models=[f"toy/{n}" for n in "abcd"])
    async with contest(bos_price, config=config, a=[ProviderError("down")], b=[later], c=[later], d=["Yes"]) as app:
        round_ = await run_round(app.services, "Go.", chat_id="c")
    assert (round_["accepted"], round_["status"]) == (winner, "accepted" if winner else "open")
    assert (policy == "off") == (round_["auto_select"] is None)
    assert ("a model's judgement (j)" in str(round_["auto_select"])) == ((policy, winner) == ("eval_shadow", "4"))


async def test_merging_and_stitching_make_further_candidates():
    scripts = {"a": writes({"x": "ax", "y": "ay"}, "One."), "b": writes({"x": "bx", "z": "bz"}, "Two.")}
    async with contest(m=["Both."], **scripts) as app:
        services = app.services
        await run_round(services, "Go.", BOTH)
        assert (await merge(services, "last", model="toy/m"))["candidates"][2]["answer"] == "Both."
        assert json.loads(app.models["m"].sent[0]["content"])["answers"] == ["One.", "Two."]
        for picks, problem in (["1:z"], "did not change 'z'"), (["1:x", "2:x"], "twice"), (["x"], "like 2:src"):
            with pytest.raises(BosError, match=problem):
                await stitch(services, "last", files_from(picks))
        await stitch(services, "last", files_from(["2:x", "1:y"]), "3")
        assert files() == {}
        chat_id = (await accept(services, "last", "4"))["chat_id"]
        assert (await show_chat(services, chat_id))["turns"][0]["messages"][1]["text"] == "Both."
    assert {name: content for name, (content, _) in files().items()} == {"x": b"bx", "y": b"ay"}


@pytest.mark.parametrize("ending", ["dismissed", "interrupted"])
async def test_a_running_round_can_be_stopped_and_is_paid_for(ending):
    asked = asyncio.Event()

    async def for_ever():
        asked.set()
        await asyncio.Event().wait()

    async with contest(a=[answers("Hello."), writes({"x": "a"})[0], for_ever]) as app:
        await app.agent().run("c", "Hi.", llm_args={"model": "toy/a"})
        running = asyncio.create_task(run_round(app.services, "Go.", ["toy/a"], chat_id="c"))
        await asked.wait()
        with pytest.raises(BosError, match="is running"):
            await accept(app.services, "last", "1")
        await dismiss(app.services, "last") if ending == "dismissed" else running.cancel()
        await asyncio.wait([running])
        assert (await show_round(app.services, "last"))["status"] == ending
        assert (await show_chat(app.services, "c"))["usage"]["total_tokens"] == 2 * 12


@pytest.mark.parametrize("status", ["running", "interrupted"])
async def test_a_finished_candidate_can_be_accepted_though_another_hangs(status):
    lines = asyncio.Queue()
    async with contest(a=[asyncio.Event().wait], b=writes({"x": "b"})) as app:
        services = app.services
        running = asyncio.create_task(run_round(services, "Go.", BOTH, chat_id="c", report=lines.put_nowait))
        await lines.get()
        assert "boscli arena accept" in await lines.get()
        if status == "interrupted":
            running.cancel()
            await asyncio.wait([running])
        assert f"is {status}, in chat c.\nNot finished: 1: toy/a." in side_by_side(
            await show_round(services, "last"), 80
        )
        with pytest.raises(BosError, match="has not finished"):
            await accept(services, "last", 1)
        assert [each["id"] for each in (await stitch(services, "last", {"x": 2}))["candidates"]] == ["2", "3"]
        await accept(services, "last", 2)
        await asyncio.wait([running])
        assert (await show_round(services, "last"))["status"] == "accepted"
        assert (await show_chat(services, "c"))["usage"]["total_tokens"] == 2 * 12
    assert Path("x").read_text() == "b"


async def test_a_chats_budget_counts_every_round_and_old_rounds_go():
    config = {"options": {"session_budget": {"max_input_tokens": 25}, "arena": {"retention_days": 1e-9}}}
    async with contest(config=config, a=[answers("A")] * 2, b=[answers("B")]) as app:
        await app.agent().run("c", "Hi.", llm_args={"model": "toy/a"})
        await run_round(app.services, "Go.", BOTH, chat_id="c")
        second = await run_round(app.services, "Go.", BOTH, chat_id="c")
        assert all("30 of its 25 input tokens" in each["error"] for each in second["candidates"])
        assert [each["id"] for each in await list_rounds(app.services)] == [second["id"]]


@pytest.mark.parametrize(
    ("options", "request_", "problem"),
    [
        ({"enabled": False}, {}, "The arena is off"),
        ({"scorers": ["Jugde"]}, {}, "Did you mean 'Judge'"),
        ({}, {"models": []}, "1 to 8 models"),
        ({}, {"prompt": " "}, "prompt is empty"),
        ({}, {"agent": "mian"}, "mian"),
    ],
)
async def test_a_bad_request_starts_no_round(options, request_, problem):
    async with contest(config=arena(**options)) as app:
        with pytest.raises(BosError, match=problem):
            await run_round(app.services, **{"prompt": "Go.", "models": BOTH, **request_})
        assert await list_rounds(app.services) == []


async def test_over_http_with_an_approval():
    async with gateway() as http, http.socket() as socket:
        enter((await http.gateway.runtime()).app, a=runs("echo a > x"), b=[*writes({"y": "b"})], m=["Both."])
        await socket.send(json.dumps({"type": "subscribe", "chat_id": "c"}))
        await until(socket, "ok")
        body = {"prompt": "Go.", "models": BOTH, "chat_id": "c", "can_ask": True}
        running = asyncio.create_task(http.post("/v1/arena/rounds", json=body))
        question = (await until(socket, "approval"))[-1]
        await http.post(f"/api/approvals/{question['id']}", json={"decision": "once"})
        url = f"/v1/arena/rounds/{(await running).json()['id']}"
        await http.post(f"{url}/merge", json={"model": "toy/m"})
        await http.post(f"{url}/stitch", json={"files": {"x": "1", "y": 2}})
        assert [each["kind"] for each in (await http.get(url)).json()["candidates"]][2:] == ["merge", "stitch"]
        assert (await http.post(f"{url}/accept", json={"candidate": "9"})).status_code == 400
        assert (await http.post(f"{url}/accept", json={"candidate": True})).is_client_error
        assert (await http.post(f"{url}/accept", json={"candidate": 4})).status_code == 200
        assert (await http.post(f"{url}/dismiss")).status_code == 409
        assert (await http.get("/v1/arena/rounds/..x")).status_code == 404
        assert (await http.get("/v1/arena/rounds?chat_id=c")).json()[0]["status"] == "accepted"
    assert files().keys() == {"x", "y"}


async def test_over_mcp_and_the_command_line(server):
    names = ("create_round", "get_candidates", "accept", "dismiss", "merge", "stitch")
    configure([f"bos_arena_{name}" for name in names], '[agent.defaults]\nmodel = "openai/a"')
    server.script(says(calls=[("WriteFile", {"path": "x", "content": "new"})]), "Made.", "Again.")
    async with connected("-c", ".bos/config.toml") as client:
        request = {"prompt": "Go.", "models": ["openai/a"]}
        assert '["Bash"]' in await text_of(client, "bos_arena_create_round", verify="true", fails=True, **request)
        here = {"round_id": json.loads(await text_of(client, "bos_arena_create_round", **request))["id"]}
        assert "two candidates" in await text_of(client, "bos_arena_merge", fails=True, **here)
        await text_of(client, "bos_arena_stitch", files={"x": 1}, answer="1", **here)
        assert "stitch" in await text_of(client, "bos_arena_get_candidates", **here)
        await text_of(client, "bos_arena_accept", candidate=2, **here)
        assert Path("x").read_text() == "new"
        done = boscli("-c", ".bos/config.toml", "arena", "run", "Go.", "-m", "openai/a", "--json")
        assert json.loads(done.stdout)["candidates"][0]["answer"] == "Again."
        assert "dismissed" in await text_of(client, "bos_arena_dismiss", round_id="last")
