import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bos.core import BosError, ep_tool
from bos.exts.evaluation.contract import Attempt, pep_scorer, score
from bos.exts.evaluation.isolation import Outcome, Trial, copy_of, run_isolated, snapshot_of, snapshots
from bos.testing import calls
from support.commands import write
from support.contests import allow, answers, contest, git, runs, writes

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def temporary(isolated, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("copies")))
    return folder


async def trial(app, files=None, **fields):
    async with snapshot_of(app.services, files) as snapshot, copy_of(snapshot) as copy:
        return await run_isolated(app.services, copy, Trial("Go.", "toy/a", **fields))


def changed(outcome):
    return {change.path: change.status for change in outcome.changes}


@pytest.mark.parametrize("layout", ["repository", "worktree", "subfolder"])
async def test_git_works_in_a_copy_and_cannot_change_the_real_repository(layout, monkeypatch):
    inside = "part/" * (layout == "subfolder")
    for name in ("a.txt", ".env", ".bos/agents/x.txt", "kept.log"):
        write(f"main/{inside}{name}", "old\n")
    write("main/.gitignore", "*.log\n")
    git("init", "-q", "main")
    git("add", "-f", ".", cwd="main")
    git("commit", "-qm", "First", cwd="main")
    if layout == "worktree":
        git("worktree", "add", "-q", "../tree", cwd="main")
    monkeypatch.chdir("tree" if layout == "worktree" else f"main/{inside}")
    for name in ("a.txt", "new.txt", "ignored.log"):
        write(name, "new\n")
    before = git("for-each-ref") + git("count-objects") + git("ls-files", "-s")
    script = (
        "git status --short; echo ---; ls -A; git diff; echo x > made.log; git add -A; "
        "git -c user.name=B -c user.email=b@c commit -qm Second; git branch other; git gc -q; git log --format=%s"
    )
    async with contest(a=runs(script)) as app:
        outcome = await trial(app, approve=allow)
    status, _, rest = app.models["a"].results[0].partition("---\n")
    assert status == " M a.txt\n?? new.txt\n"
    assert all(each in rest for each in ("kept.log", "-old\n+new", "Second\nFirst"))
    assert not any(each in rest for each in (".env", ".bos", "ignored.log"))
    assert outcome.changes == []
    assert git("for-each-ref") + git("count-objects") + git("ls-files", "-s") == before


async def test_no_path_or_link_leads_back_to_the_real_workspace(temporary):
    real = Path.cwd()
    for name in "abcd":
        write(f"{name}.txt", "old")
    os.symlink(real / "a.txt", "absolute")
    os.symlink(real.parent, "above")
    paths = ["absolute", str(real / "b.txt"), f"above/{real.name}/c.txt"]
    replies = [writes(dict.fromkeys(paths, "new"))[0], *runs(f"echo new >> {real}/d.txt")]
    async with contest(a=replies, config={"permissions": {"skip_requests": True}}) as app:
        outcome = await trial(app)
    assert changed(outcome) == {f"{name}.txt": "changed" for name in "abcd"}
    assert {Path(f"{name}.txt").read_text() for name in "abcd"} == {"old"}
    assert not list(temporary.iterdir())


async def test_every_kind_of_change_is_found_and_its_diff_holds_no_secret():
    for name in ("gone", "mode", "same", "text"):
        write(name, "one\n")
    script = "rm gone; chmod 755 mode; touch same; echo two > text; printf 'a\\0' > bin; ln -s text link; cp key new"
    write("key", TOKEN)
    async with contest(a=runs(script)) as app:
        outcome = await trial(app, approve=allow)
        diffs = {change.path: change.diff(app.services.secrets.redact) for change in outcome.changes}
    assert changed(outcome) == {"gone": "removed", "mode": "changed", "text": "changed"} | dict.fromkeys(
        ("bin", "link", "new"), "added"
    )
    assert diffs["text"].endswith("-one\n+two")
    assert "-> 100755" in diffs["mode"]
    assert "binary" in diffs["bin"]
    assert "symbolic link" in diffs["link"]
    assert "+[REDACTED]" in diffs["new"]


async def test_what_a_copy_cannot_contain_is_asked_about(tmp_path_factory):
    sent, asked, outside = [], [], tmp_path_factory.mktemp("outside") / "x"

    @ep_tool
    def send_mail() -> str:
        sent.append(1)
        return "Sent."

    async def deny(request):
        asked.append(request.call.name)
        assert request.reason.startswith("toy/a: ")
        return "deny"

    reply = calls(
        ("WriteFile", {"path": "free.txt", "content": "x"}),
        ("WriteFile", {"path": str(outside), "content": "x"}),
        ("Bash", {"command": "true"}),
        ("WebFetch", {"url": "unused"}),
        ("send_mail", {}),
    )
    async with contest(send_mail, a=[reply, "Done."]) as app:
        outcome = await trial(app, approve=deny)
    assert asked == ["WriteFile", "Bash", "WebFetch", "send_mail"]
    assert changed(outcome) == {"free.txt": "added"}
    assert not sent
    assert not outside.exists()


async def test_only_the_ledger_hears_of_a_trial(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    config = {
        "permissions": {"skip_requests": True},
        "exts": {"ep_chat_store": {"JsonlChatStore": {"store_dir": str(elsewhere / "chats")}}},
        "options": {"hooks": {"outcomes": {"turn_ended": {"command": f"cat >> {elsewhere}/hook"}}}},
    }
    remembers = [calls(("Remember", {"text": "Tea is liked."})), "Saved."]
    replies = [calls(("Remember", {"text": "Coffee."}), ("Recall", {})), answers("Done.")]
    async with contest(config={**config, "options": {}}, a=remembers) as app:
        await app.agent().run("real", "Go.", llm_args={"model": "toy/a"})
    before = sorted(elsewhere.rglob("*"))
    async with contest(config=config, a=replies) as app:
        outcome = await trial(app, chat_id="c", surface="test")
    refusal, recalled = app.models["a"].results
    assert "cannot change memories" in refusal
    assert "Tea is liked." in recalled
    assert sorted(elsewhere.rglob("*")) == before
    row = json.loads(Path(".bos/runs/runs.jsonl").read_text().splitlines()[-1])
    assert (row["chat"], row["surface"], row["status"], len(row["requests"])) == ("c", "test", "completed", 2)
    assert outcome.usage["total_tokens"] == 12


async def test_a_trial_takes_files_a_prefix_and_an_interceptor():
    class Recorded:
        stages = ("before_tool",)

        async def intercept(self, stage, context):
            if context.tool_call.name == "Bash":
                context.tool_result = "recorded"

    write("live.txt")
    reply = calls(("Bash", {"command": "touch ran"}), ("GlobSearch", {"pattern": "**/*.txt"}))
    async with contest(a=[reply, "Done."]) as app:
        files = {"src/given.txt": "x", "AGENTS.md": "Be kind."}
        outcome = await trial(app, files, agent_cfg={"prompt_prefix": "First."}, interceptor=Recorded())
        with pytest.raises(BosError, match="relative path"):
            await trial(app, {"../x": ""})
    assert app.models["a"].results == ["recorded", "src/given.txt"]
    assert app.models["a"].system_prompt.startswith("First.\n\n")
    assert "Be kind." in app.models["a"].system_prompt
    assert (outcome.answer, outcome.changes) == ("Done.", [])


async def test_a_slow_turn_is_stopped_and_a_large_workspace_is_refused(monkeypatch):
    async with contest(a=[asyncio.Event().wait]) as app:
        assert (await trial(app, timeout=0.01)).error == "The turn was stopped after 0.01 s."
        monkeypatch.setattr(snapshots, "MAX_BYTES", 10)
        write("big", "x" * 11)
        with pytest.raises(BosError, match="too large to copy"):
            await trial(app)


async def test_a_command_gets_dependencies_that_point_at_the_copy():
    write("web/app.js")
    write("web/node_modules/lib/index.js", "lib")
    write(".venv/lib/project.pth", f"{Path.cwd()}/src")
    command = "echo more >> web/node_modules/lib/index.js; [[ $(cat .venv/lib/project.pth) == $PWD/src ]] && grep Yes"
    async with contest() as app, snapshot_of(app.services) as snapshot, copy_of(snapshot) as copy:
        attempts = (Attempt("?", Outcome("m", answer), copy) for answer in ("Yes", "No"))
        scores = [await score(app.services, "Command", each, command=command) for each in attempts]
        assert await copy.changes() == []
    assert [(each.summary, each.detail) for each in scores] == [
        ("passed", "Yes\n[exit code 0]"),
        ("failed", "[exit code 1]"),
    ]
    assert Path("web/node_modules/lib/index.js").read_text() == "lib"


async def test_the_other_scorers_and_one_that_breaks():
    @pep_scorer
    def broken(attempt):
        raise KeyError("oops")

    attempt = Attempt("Add.", Outcome("m", "5", cost=0.02, latency=3), reference="Five")
    async with contest(broken, judge=["1. It is right.\n**Score:** 8/10", "It is 2 short."]) as app:
        marked, unmarked = [await score(app.services, "Judge", attempt, model="toy/judge") for _ in range(2)]
        assert (await score(app.services, "Cost", attempt, at_most=0.01)).summary == "failed, 0.02 USD"
        assert (await score(app.services, "Latency", attempt)).summary == "3 s"
        assert "oops" in (await score(app.services, "broken", attempt)).detail
    assert marked.summary == "passed, 0.8 (a model's judgement: toy/judge)"
    assert (unmarked.value, unmarked.passed) == (None, False)
    assert "Five" in app.models["judge"].sent[0]["content"]
    assert app.models["judge"].tool_names == []


async def test_copies_go_when_their_process_is_killed_or_else_at_the_next_run(temporary):
    code = (
        "import asyncio, os; from bos.exts.evaluation.isolation.scratch import scratch_folder\n"
        "async def main():\n"
        "    async with scratch_folder() as folder:\n"
        "        (folder / 'file').touch(); print(folder, flush=True); os.kill(os.getpid(), 9)\n"
        "asyncio.run(main())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "bos-copy-" in done.stdout
    async with asyncio.timeout(20):
        while os.path.exists(done.stdout.strip()):
            await asyncio.sleep(0.01)
    left = write(temporary / "bos-copy-left/file").parent
    os.utime(left, (0, 0))
    async with contest(a=["Done."]) as app, snapshot_of(app.services) as snapshot, copy_of(snapshot) as used:
        await used.ready()
        os.utime(used.state.parent, (0, 0))
        await trial(app)
        assert used.workspace.exists()
    assert not left.exists()


async def test_a_pipe_in_place_of_ignore_rules_hangs_neither_the_snapshot_nor_the_comparison():
    write("sub/a.txt")
    os.mkfifo("sub/.gitignore")
    async with contest(a=runs("mkfifo .gitignore; echo new > sub/a.txt")) as app:
        assert changed(await trial(app, approve=allow)) == {"sub/a.txt": "changed"}
