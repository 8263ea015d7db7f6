import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from bos.core import BosError, ConfigError, LLMResponse, ep_provider, ep_tool, job_queue
from bos.exts.evaluation.shadow import worker
from bos.exts.evaluation.shadow.captures import DAY, new_id
from bos.exts.evaluation.shadow.command import evaluate
from bos.exts.evaluation.shadow.listing import list_captures, show_capture
from bos.exts.evaluation.shadow.ranking import model_scores
from bos.exts.evaluation.shadow.replaying import replay
from bos.exts.evaluation.shadow.report import compare
from bos.exts.evaluation.shadow.storage import Store
from bos.sdk import BosApp, Workspace
from bos.sdk.chats import delete_chat
from bos.testing import ScriptedProvider, calls
from support.commands import write
from support.gateways import gateway
from support.waiting import eventually

VARIANT = {"name": "new", "model": "new/m"}
KEY = "sk-" + "Ab1" * 12
FIX = calls(("EditFile", {"path": "a.txt", "old_string": "broken", "new_string": "fixed"}))


class Models:
    """`old` answers real turns, and `new` replays. The judge gives 9 to an answer with "good" in it, and else 3."""

    def __init__(self):
        self.old, self.new = ScriptedProvider(), ScriptedProvider()
        self.judged, self.sent = [], []
        ep_provider(name="old")(self.old.provide)
        ep_provider(name="new")(self.new.provide)
        ep_provider(name="judge")(self.judge)
        ep_tool(name="Send")(self.send)

    async def judge(self, messages, **options):
        self.judged.append(work := json.loads(messages[-1]["content"]))
        return LLMResponse(f"Score: {9 if 'good' in work['answer'] else 3}")

    async def send(self, text: str) -> str:
        """Has an effect outside."""
        self.sent.append(text)
        return f"sent {text}"


@pytest.fixture
def models():
    return Models()


def config(scorers=(), **shadow):
    return {
        "agent": {"defaults": {"model": "old/m", "max_retries": 0}},
        "permissions": {"skip_requests": True},
        "exts": {"pep_scorer": {"Judge": {"model": "judge/m"}, "Command": {"command": "grep -q fixed a.txt"}}},
        "learning": {"shadow": {"enabled": True, "variants": [VARIANT], "scorers": list(scorers), **shadow}},
    }


@asynccontextmanager
async def turn(models, *replies, prompt="Fix it.", settings=None, **options):
    """An app that has run one real turn."""
    models.old.replies += replies
    async with BosApp(settings or config()) as app:
        await app.agent().run("c", prompt, **options)
        yield app


async def newest(app):
    return (await show_capture(app.services, (await list_captures(app.services))[0]["id"]))[0]


async def replayed(app, models, *replies, variant=VARIANT):
    models.new.replies += replies
    return await replay(app.services, Store(app.services).names()[0], variant, again=True)


def stored_bytes():
    return b"".join(file.read_bytes() for file in Path(".bos/shadow").glob("*/*"))


def read(path):
    return calls(("ReadFile", {"path": path}))


def bash(command):
    return calls(("Bash", {"command": command}))


async def test_a_capture_is_private_and_redacted_and_has_the_files_as_they_were(models):
    write("a.txt", f"broken {KEY}\n")
    create = calls(("WriteFile", {"path": "b.txt", "content": "new"}))
    async with turn(models, FIX, read("a.txt"), create, f"Done {KEY}", prompt=f"Use {KEY}") as app:
        capture = await newest(app)
        assert capture["files_before"] == {"a.txt": "broken [REDACTED]\n", "b.txt": None}
        assert capture["files_after"] == {"a.txt": "fixed [REDACTED]\n", "b.txt": "new"}
        assert (capture["v"], capture["task_class"], capture["replayable"]) == (1, "coding", True)
        (file,) = Path(".bos/shadow/captures").glob("*.jsonl")
        assert KEY not in file.read_text()
        assert file.stat().st_mode & 0o077 == 0


async def test_captures_are_hidden_from_file_tools_also_among_the_users_own_files(models):
    models.old.replies += ["A needle.", calls(("GrepSearch", {"query": "needle"})), "Nothing."]
    async with BosApp(config(), ".") as app:
        await app.agent().run("c", "Hello.")
        await app.agent().run("d", "Search.")
    assert os.listdir("shadow/captures")
    assert "shadow" not in models.old.results[0]


@pytest.mark.parametrize(
    ("shadow", "count"),
    [
        ({"enabled": False}, 0),
        ({"capture_top_level_runs": False}, 0),
        ({"sample_rate": 0.0}, 0),
        ({"allow_repos": ["/elsewhere"]}, 0),
        ({"allow_repos": [".."], "deny_repos": ["."]}, 0),
        ({"allow_sessions": ["d"]}, 0),
        ({"deny_sessions": ["c"]}, 0),
        ({"allow_task_classes": ["coding"]}, 0),
        ({"deny_task_classes": ["chat"]}, 0),
        ({"allow_repos": [".."], "allow_sessions": ["c"], "allow_task_classes": ["chat"], "deny_sessions": ["cc"]}, 1),
    ],
)
async def test_every_list_must_let_a_turn_through(models, shadow, count):
    async with turn(models, "Hi.", settings=config(**shadow)) as app:
        assert len(await list_captures(app.services)) == count


async def test_a_caller_may_state_the_task_class(models):
    async with turn(models, "Hi.", metadata={"task_class": "triage"}) as app:
        assert (await newest(app))["task_class"] == "triage"


@pytest.mark.parametrize(
    ("replies", "options", "reason"),
    [
        ([read("big.txt")], {}, "max_capture_bytes"),
        ([], {"prompt": "word " * 1000}, "max_capture_bytes"),
        ([read(".env")], {}, "may hold secrets"),
        ([read("link")], {}, "outside the workspace"),
        ([read("latin.txt")], {}, "not UTF-8"),
        ([bash("sleep 0.02; echo later > a.txt"), read("a.txt")], {}, "another tool changed a.txt"),
        ([], {"steering": lambda: [("id", "Also this.")]}, "another message joined"),
    ],
)
async def test_capture_fails_closed(models, tmp_path_factory, replies, options, reason):
    write("big.txt", "word\n" * 1000), write(".env", "A=b"), write("a.txt", "first")
    Path("latin.txt").write_bytes(b"caf\xe9")
    Path("link").symlink_to(write(tmp_path_factory.mktemp("outside") / "file", "text"))
    async with turn(models, *replies, "Done.", settings=config(max_capture_bytes=3000), **options) as app:
        capture = await newest(app)
        assert not capture["replayable"]
        assert reason in capture["reason"]
        assert not (capture["calls"])
        assert not (capture["files_before"])
        assert not (capture["variants"])
        assert not (capture["answer"])
        assert await replayed(app, models) is None


async def test_a_capture_that_cannot_be_written_spoils_no_turn(models, caplog):
    write(".bos/shadow", "a file in the way")
    async with turn(models, "Hi."):
        assert "was not captured" in caplog.text


async def test_a_replay_starts_from_the_turns_own_files_and_chat_and_is_scored_beside_it(models):
    write("a.txt", "broken\n"), write("untouched.txt", "context"), write("AGENTS.md", "House rules.")
    async with turn(models, "Noted.", prompt="Earlier.", settings=config(["Command", "Judge"])) as app:
        models.old.replies += [FIX, "Done.", "Later."]
        await app.agent().run("c", "Fix it.")
        await app.agent().run("c", "Afterwards.")
        models.new.replies += [read("untouched.txt"), read(str(Path("a.txt").absolute())), "A good answer."]
        variant = {**VARIANT, "prompt_prefix": "Be brief."}
        card = await replay(app.services, name := Store(app.services).names()[1], variant)

        assert models.new.results == ["context", "broken\n"]
        assert [each["content"][-7:] for each in models.new.sent[:3]] == ["arlier.", "Noted.", "Fix it."]
        assert models.new.system_prompt.startswith("Be brief.\n\n")
        assert "House rules." in models.new.system_prompt
        assert "changes" not in models.judged[0]
        assert "-broken\n+fixed" in models.judged[1]["changes"]
        assert card["status"] == "scored"
        assert card["replay"]["model_judged"]
        # The prefix may have helped, so the new model gets no credit.
        assert await model_scores(app.services, "c", "Fix it.") == {"old/m": (0.65, ["judge/m"])}
        assert (
            await model_scores(app.services, "c", "Earlier.") == {} == await model_scores(app.services, "d", "Fix it.")
        )
        assert await replay(app.services, name, variant) is None
        assert len(await list_captures(app.services)) == 3  # neither the replay nor the judge
        for change, counts in ({"agent": "other"}, False), ({}, True):
            async with (file := Store(app.services).scorecard_file(card["capture_id"])).lock():
                file.append([{**card, "variant": {**VARIANT, **change}}])
            scores = await model_scores(app.services, "c", "Fix it.")
            assert scores.get("new/m") == ((0.45, ["judge/m"]) if counts else None)
    assert Path("a.txt").read_text() == "fixed\n"


async def test_a_replay_repeats_no_outside_effect_whatever_the_permissions(models, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    Path("way-out").symlink_to(outside)
    send, append = calls(("Send", {"text": "hello"})), bash(f"echo once >> {outside}/log")
    async with turn(models, send, append, "Done.") as app:
        writes = [
            ("WriteFile", {"path": path, "content": "x"}) for path in (f"{outside}/a", "way-out/b", ".git/config")
        ]
        delegate = calls(("AskSubagent", {"role": "BOS", "task": "Send it."}))
        others = calls(("Send", {"text": "other"}), ("Remember", {"text": "A fact."}), *writes)
        card = await replayed(app, models, send, append, send, others, delegate, append, "Could not.", "Done.")
    assert models.sent == ["hello"]
    assert os.listdir(outside) == ["log"]
    assert (outside / "log").read_text() == "once\n"
    assert models.new.results[0] == "sent hello"
    assert "this is a replay" in models.new.results[2]
    assert card["recorded_calls"] == ["Send", "Bash"]
    assert card["refused_calls"] == ["Send", "Send", "Remember", "WriteFile", "WriteFile", "WriteFile", "Bash"]


@pytest.mark.parametrize("wanting", [read("b.txt"), read("gone.txt"), calls(("GrepSearch", {"query": "version"}))])
async def test_a_replay_that_wants_an_uncaptured_file_is_inconclusive(models, wanting):
    write("b.txt", "first version"), write("gone.txt", "text")
    async with turn(models, "Done.") as app:
        await asyncio.sleep(0.02)  # the clock of files is coarse
        write("b.txt", "later version"), os.unlink("gone.txt")
        card = await replayed(app, models, wanting, "I found nothing.")
        assert "later" not in models.new.results[0]
        assert card["status"] == "inconclusive"
        assert card["missing_files"][0] in card["reason"]
        (row,) = await compare(app.services)
        assert (row.n, row.inconclusive) == (0, 1)


async def test_a_command_that_lacks_a_file_counts_against_neither_side(models):
    write("a.txt", "fixed")
    async with turn(models, "Done.", settings=config(["Command"])) as app:
        assert (await replayed(app, models, "Done."))["original"]["quality"] == 1
        await asyncio.sleep(0.02)  # the clock of files is coarse
        write("a.txt", "fixed, and edited later")
        models.new.replies += ["Done."]
        card = await replay(app.services, Store(app.services).names()[0], {**VARIANT, "name": "later"})
        assert (card["status"], card["missing_files"]) == ("inconclusive", ["a.txt"])


async def test_a_large_file_that_was_only_read_is_left_out_and_its_page_is_played_back(models):
    write("log.txt", "first\n" * 10_000)
    async with turn(models, read("log.txt"), "Done.") as app:
        assert (await newest(app))["files_before"] == {}
        await asyncio.sleep(0.02)
        write("log.txt", "later")
        assert (await replayed(app, models, read("log.txt"), "Done."))["status"] == "scored"
        assert models.new.results == models.old.results


async def test_a_replay_fails_rather_than_run_without_its_history(models):
    async with turn(models, "One.", "Two.") as app:
        await app.agent().run("c", "Again.")
        await app.services.chat_store.delete("c")
        card = await replayed(app, models)
        assert card["status"] == "failed"
        assert "no longer in the chat store" in card["reason"]


async def test_deleting_a_chat_deletes_its_captures_and_scorecards(models):
    async with turn(models, "One.", "Two.") as app:
        await replayed(app, models, "Uno.")
        await app.agent().run("d", "Another chat.")
        await delete_chat(app.services, "c")
        assert [row["chat_id"] for row in await list_captures(app.services)] == ["d"]
        assert [text in stored_bytes() for text in (b"Fix it.", b"Uno.", b"Another chat.")] == [False, False, True]


async def test_old_captures_go_by_themselves_and_a_damaged_one_hides_no_other(models):
    models.old.replies.append("Hi.")
    async with BosApp(config(retention_days=2)) as app:
        store = Store(app.services)
        old, damaged = (new_id(time.time() - days * DAY) for days in (4, 1))
        store.add(old, "c", b"{an old one\n"), store.add(damaged, "c", b"{torn")
        await app.agent().run("c", "Hello.")
        await eventually(lambda: len(store.names()) == 2)
        assert len(await list_captures(app.services)) == 1
        assert damaged in app.registry.warnings[0]
    assert b"an old one" not in stored_bytes()


async def test_a_gateway_replays_each_variant_as_a_job_of_its_own_machine(models, monkeypatch):
    monkeypatch.setattr(worker, "LOOK_SECONDS", 0.02)
    models.old.replies += [BosError("Down."), "Hi."]
    models.new.replies += ["One.", "Two."]
    async with gateway(config(variants=[VARIANT, {**VARIANT, "name": "v1.1"}])) as client:
        app = client.gateway.current.app
        queue = await job_queue(app.services)
        with pytest.raises(BosError):
            await app.agent().run("failed", "Hello.")
        await app.agent().run("c", "Hello.")

        async def both_done():
            return len(await queue.jobs(states=["succeeded"])) == 2

        await eventually(both_done)
        assert [job.kind for job in await queue.jobs()] == [f"shadow_replay:{Store(app.services).identity()}"] * 2
        async with BosApp(config(), "other/.bos") as other:
            assert Store(other.services).identity() != Store(app.services).identity()

        async def listed():
            return (await client.get("/v1/shadow-evals", params={"chat_id": "c"})).json()

        (row,) = await listed()
        assert row["replays"] == {"new": "scored", "v1.1": "scored"}
        assert (await client.delete(f"/v1/shadow-evals/{row['id']}.v1.1")).status_code == 200
        assert (await listed())[0]["replays"] == {"new": "scored", "v1.1": "waiting"}
        assert [(await client.delete(f"/v1/shadow-evals/{row['id']}")).status_code for _ in "12"] == [200, 404]
        assert await listed() == []


@pytest.mark.parametrize(
    ("shadow", "message"),
    [
        ({"sample_rate": 2}, "sample_rate"),
        ({"variants": [VARIANT, VARIANT]}, "is taken"),
        ({"variants": [{"name": "x"}]}, "changes nothing"),
        ({"variants": [{"name": "../x", "model": "a/b"}]}, "cannot be a name"),
        ({"variants": [{"name": "x", "modle": "a/b"}]}, "Did you mean 'model'"),
    ],
)
async def test_a_mistake_in_the_table_is_named(shadow, message):
    with pytest.raises(ConfigError, match=message):
        await BosApp(config(**shadow)).__aenter__()


def test_switched_off_it_is_not_imported(server):
    write(".bos/config.toml", "[learning.shadow]\nenabled = false\n")
    server.script("One.", "Two.")
    command = [sys.executable, "-X", "importtime", "-c", "from bos.cli import main; main()", "ask", "Hi."]
    env = {**os.environ, "BOS_TRUST_WORKSPACE": "1", "BOS_MODEL": "openai/m"}
    _, warm = (subprocess.run(command, env=env, input="", capture_output=True, text=True, check=True) for _ in "12")
    assert "bos.core" in warm.stderr
    assert "evaluation" not in warm.stderr


CONFIG = """\
# Mine.
[agent.defaults]
model = "old/m"

[exts.pep_scorer.Judge]
model = "judge/m"

[learning.shadow]
enabled = true

[[learning.shadow.variants]]
name = "new"
model = "new/m"
prompt_prefix = "Be <b>brief</b>."
"""


@pytest.fixture
def shadow(monkeypatch):
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    write(".bos/config.toml", CONFIG)

    def run(*arguments, input=None):
        return CliRunner().invoke(evaluate, ["shadow", *arguments], input=input, catch_exceptions=False).stdout

    return run


def ask():
    async def asking():
        async with BosApp(Workspace.from_discovery()) as app:
            return (await app.agent().run(os.urandom(4).hex(), "Hello \x1b[2J.")).output

    return asyncio.run(asking())


def test_the_commands_go_from_a_capture_to_a_report(models, shadow):
    assert json.loads(shadow("list", "--json")) == []
    models.old.replies += ["So-so."]
    models.new.replies += [BosError("Down."), "Very good."]
    ask()
    (row,) = json.loads(shadow("list", "--json"))
    with pytest.raises(BosError, match="1 of 1 replays failed"):
        shadow("run")
    assert "quality 0.90 against 0.30 (includes a model's judgement)" in shadow("run")
    assert shadow("run") == ""
    assert "new: scored" in shadow("list")
    shown = shadow("show", row["id"])
    assert "a model's judgement: judge/m" in shown
    assert "\x1b" not in shown
    assert json.loads(shadow("export"))["scorecards"][0]["replay"]["answer"] == "Very good."

    table, page = shadow("report", "-o", "page.html"), Path("page.html").read_text()
    assert "0.90 (0.30)*" in table
    assert "* Includes a model's judgement (judge/m)" in table
    assert "new, n=1" in page
    assert "Quality against cost" in page
    assert "Be &lt;b&gt;brief" in page
    assert not any(each in page for each in ("<b>", "<script", "//", "src=", "href="))
    assert json.loads(shadow("show", row["id"], "--json"))["started_at"] == row["started_at"]
    assert json.loads(shadow("delete", replay := f"{row['id']}.new", "--json")) == {"deleted": [replay]}
    assert json.loads(shadow("purge", "--json")) == {"purged": 0}
    assert "Deleted 1 capture." in shadow("purge", "--retention-days", "0")
    with pytest.raises(BosError, match="There is no capture"):
        shadow("delete", row["id"])


@pytest.mark.parametrize(
    ("more", "files"),
    [
        ("", {}),
        ("", {".bos/agents/main.md": "From a file."}),
        ('agent = "coder"\n', {".bos/agents/main.md": "Main.", ".bos/agents/coder.md": "You code."}),
        ('\n[runtime.actors.desk]\nagent = "BOS"\nagent_cfg = { model = "old/m", system_prompt = "A desk." }\n', {}),
    ],
)
def test_after_promote_a_real_turn_is_sent_as_the_replay_was_until_rollback(models, shadow, more, files):
    file = write(".bos/config.toml", CONFIG + more)
    for path, text in files.items():
        write(path, text)
    models.old.replies += ["Old.", "Old."]
    models.new.replies += ["Replayed.", "New."]
    ask(), shadow("run")
    in_replay = models.new.system_prompt, models.new.tool_names

    with pytest.raises(ConfigError, match="nobody to ask"):
        shadow("promote", "new", input="y\n")
    assert file.read_text() == CONFIG + more
    assert any(line[:1] == "+" and "new/m" in line for line in shadow("promote", "new", "--yes").splitlines())
    assert ask() == "New."
    assert (models.new.system_prompt, models.new.tool_names) == in_replay
    shadow("rollback", "--yes")
    assert file.read_text() == CONFIG + more
    assert ask() == "Old."


def test_a_replay_that_was_cut_short_says_so(models, shadow):
    models.old.replies += ["Done."]
    models.new.replies += [LLMResponse("A good sta", finish_reason="length")]
    ask()
    assert "cut short: length" in shadow("run")
    assert "still scored: 1 of new" in shadow("report")


def test_promote_warns_if_there_is_no_evidence(models, shadow):
    assert "no replay of new" in CliRunner().invoke(evaluate, ["shadow", "promote", "new", "--yes"]).stderr


def test_rollback_refuses_changed_keys_and_keeps_other_edits(models, shadow):
    file = Path(".bos/config.toml")
    assert json.loads(shadow("promote", "new", "--yes", "--json")) == {"promoted": "new"}
    promoted = file.read_text()
    file.write_text(edited := promoted.replace('[agents.BOS]\nmodel = "new/m"', '[agents.BOS]\nmodel = "new/x"'))
    with pytest.raises(BosError, match=r"agents\.BOS\.model .* has changed"):
        shadow("rollback", "--yes")
    assert file.read_text() == edited
    file.write_text(promoted + "max_iterations = 5\n")
    assert json.loads(shadow("rollback", "--yes", "--json")) == {"rolled_back": "new"}
    assert file.read_text() == CONFIG + "\n[agents.BOS]\nmax_iterations = 5\n"
    with pytest.raises(BosError, match="no promotion"):
        shadow("rollback", "--yes")


def test_promote_refuses_what_would_not_take_effect(models, shadow):
    write(".bos/agents/writer.md", "You write.")
    with pytest.raises(ConfigError, match="would override"):
        shadow("promote", "new", "--agent", "writer", "--yes")
    assert Path(".bos/config.toml").read_text() == CONFIG
