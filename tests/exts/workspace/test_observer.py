import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from support.apps import calls, scripted
from support.commands import write
from support.gateways import gateway
from support.mcp_serving import configure, connected, text_of

ROUTE = "/v1/workspace-environment"


def git(*arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(*options):
    git(*options, "add", ".")
    git(*options, "commit", "-m", "Start")


@pytest.fixture(autouse=True)
def repository(isolated):
    git("init", "-b", "trunk")
    write("a.txt", "a")
    commit()


async def allow(request):
    return True


async def snapshot(*before, bos_dir=".bos", **options):
    config = {"options": {"workspace_observer": options}}
    replies = *before, calls(("workspace_snapshot", {})), "Done."
    async with scripted(*replies, config=config, approve=allow, bos_dir=bos_dir) as app:
        await app.agent().run("c", "Look.")
        return json.loads(app.script.results[-1])


async def test_every_surface_gives_the_same_snapshot(monkeypatch):
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    write("a.txt", "changed")
    write("staged file.txt")
    git("add", "staged file.txt")
    write(".env", "A=b")
    configure(["bos_get_workspace_snapshot"])
    by_tool = await snapshot()
    async with gateway() as client:
        by_http = (await client.get(ROUTE)).json()
        assert (await client.get(ROUTE, headers={"authorization": ""})).status_code == 401
    async with connected() as client:
        by_mcp = json.loads(await text_of(client, "bos_get_workspace_snapshot"))
    for each in (by_tool, by_http, by_mcp):
        assert each["files"].pop("age_seconds") >= 0
    assert by_tool == by_http == by_mcp
    assert by_tool == {
        "version": 1,
        "workspace": os.getcwd(),
        "files": {"count": 2, "partial": False},
        "git": {
            "branch": "trunk",
            "head": git("rev-parse", "HEAD"),
            "upstream": None,
            "ahead": None,
            "behind": None,
            "staged": 1,
            "unstaged": 1,
            "untracked": 0,
            "conflicted": 0,
            "truncated": False,
            "changes": [{"path": "a.txt", "status": ".M"}, {"path": "staged file.txt", "status": "A."}],
        },
        "checkpoints": {"can_undo": False},
    }


async def test_the_summary_is_bounded_and_keeps_to_the_workspace():
    write("part/kept.txt")
    git("branch", "base")
    git("branch", "--set-upstream-to", "base")
    commit()
    write("outside.txt")
    for n in range(500):
        write(f"part/{n:03}")
    found = await snapshot(calls(("WriteFile", {"path": "new", "content": ""})), bos_dir="part/.bos")
    state = found["git"]
    assert (state["untracked"], len(state["changes"]), state["truncated"], state["ahead"]) == (501, 50, True, 1)
    assert state["changes"][0] == {"path": "000", "status": "??"}
    assert found["checkpoints"] == {"can_undo": True}


async def test_no_program_of_the_repository_runs_and_the_index_is_untouched(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    ran = outside / "ran"
    program = write(outside / "program", f'#!/bin/sh\necho "$0 $*" >> {ran}\nexit 1\n')
    program.chmod(0o755)
    write(".gitattributes", "a.txt filter=one diff=one\nb.txt filter=t=w.o\n")
    write("b.txt", "b")
    write("sub/c.txt", "c")
    write("sub/.gitattributes", "* filter=inner\n")
    git("init", "sub")
    commit("-C", "sub")
    commit()
    write(".git/more", f'[filter "t=w.o"]\nprocess = {program} process\nrequired = true\n')
    for key in ("core.fsmonitor", "core.pager", "pager.status", "filter.one.clean", "diff.one.textconv"):
        git("config", key, f"{program} {key}")
    git("config", "include.path", "more")
    git("-C", "sub", "config", "filter.inner.clean", f"{program} submodule")
    Path(".git/hooks").mkdir(exist_ok=True)
    os.symlink(program, ".git/hooks/post-index-change")
    for name in ("a.txt", "b.txt", "sub/c.txt"):
        os.utime(name, (1, 1))
    index = Path(".git/index").read_bytes()

    assert (await snapshot())["git"]["changes"] == []
    assert not ran.exists()
    assert Path(".git/index").read_bytes() == index
    subprocess.run(["git", "status"], capture_output=True)
    assert all(name in ran.read_text() for name in ("fsmonitor", "clean", "process"))


async def test_a_partial_clone_fetches_nothing():
    program = write(".git/program", "#!/bin/sh\ntouch .git/ran\nexit 1\n")
    program.chmod(0o755)
    tree = git("rev-parse", "HEAD^{tree}")
    os.remove(f".git/objects/{tree[:2]}/{tree[2:]}")
    settings = {"url": os.getcwd(), "promisor": "true", "uploadpack": str(program)}
    for key, value in settings.items():
        git("config", f"remote.origin.{key}", value)
    assert "git could not read the repository" in (await snapshot())["git"]["error"]
    assert not Path(".git/ran").exists()
    subprocess.run(["git", "status"], capture_output=True, env={**os.environ, "GIT_NO_LAZY_FETCH": "0"})
    assert Path(".git/ran").exists()


async def test_git_may_be_missing_or_left_out(monkeypatch):
    assert (await snapshot(include_git_state=False))["git"] is None
    monkeypatch.setenv("PATH", "/nowhere")
    assert "cannot be started" in (await snapshot())["git"]["error"]


@pytest.mark.parametrize("off", [None, "enabled", "include_in_prompt", "include_git_state"])
async def test_the_branch_joins_the_turn_and_not_the_system_prompt(off):
    async with scripted("Hi.", "Hi.", config={"options": {"workspace_observer": {off: False} if off else {}}}) as app:
        await app.agent().run("c", "Hi.")
        assert app.script.sent[0]["content"] == "Hi."
        git("switch", "-c", "side-2")
        os.utime(".git/HEAD", (time.time() + 1,) * 2)  # the file system's clock is coarse
        await app.agent().run("c", "Hi.")
        assert ('now "side-2"' in app.script.sent[-1]["content"]) == (off is None)
        assert "side-2" not in app.script.system_prompt
        assert ("workspace_snapshot" in app.script.tool_names) == (off != "enabled")


async def test_the_route_says_when_the_observer_is_off():
    async with gateway({"options": {"workspace_observer": {"enabled": False}}}) as client:
        response = await client.get(ROUTE)
    assert response.status_code == 404
    assert "options.workspace_observer" in response.text
