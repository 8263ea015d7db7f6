import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.commands import write


@pytest.fixture(params=["rg", "walk"])
def grep(request, call, monkeypatch, tmp_path):
    if request.param == "walk":
        monkeypatch.setenv("PATH", str(tmp_path / "no-programs"))
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    return lambda query, **arguments: call("GrepSearch", query=query, **arguments)


@pytest.fixture
def found(call, grep):
    """The files that both searches find, of those that hold the word "needle"."""

    async def found(**arguments):
        by_name = (await call("GlobSearch", pattern="**/*", **arguments)).splitlines()
        by_text = [each.split(":")[0] for each in (await grep("needle", **arguments)).splitlines()]
        assert [each for each in by_name if not each.endswith("ignore")] == by_text
        return by_text

    return found


def plant(*paths):
    for path in paths:
        write(path, "needle\n")


@pytest.mark.parametrize("repository", [True, False])
async def test_gitignore_and_junk(found, repository):
    write(".gitignore", "*.log\n!keep.log\n/src/build\n[\n")
    write("src/.gitignore", "local\n")
    write(".ignore", "a.py\n")
    plant("a.py", "a.log", "keep.log", ".github/ci", "node_modules/m", "src/__pycache__/x", "src/local")
    plant("src/build/x", "src/deep/build/x", "src/b.log")
    if repository:
        plant(".git/config")
        write("../.gitignore", "*\n")
    assert await found() == [".github/ci", "a.py", "keep.log", "src/deep/build/x"]
    assert await found(cwd="src") == ["src/deep/build/x"]
    assert await found(cwd="node_modules") == ["node_modules/m"]


async def test_rules_are_read_as_git_reads_them(found):
    write(".gitignore", "*.{js,map}\n*.[[:digit:]]\n*.log\n")
    write("sub/.gitignore", "\ufeff!debug.log\n")
    plant("a.js", "f.1", "sub/debug.log", "sub/other.log")
    plant("[ab].log", "!#é {x,y} \\*.log", ".hidden.log", "sub/sub/f.x/a")
    assert await found() == ["a.js", "sub/debug.log", "sub/sub/f.x/a"]
    plant("a.js\n.log")
    assert await found() == ["a.js", "sub/debug.log", "sub/sub/f.x/a"]


async def test_a_pipe_in_place_of_ignore_rules_is_passed_over(found):
    plant("a", "sub/b")
    os.mkfifo("sub/.gitignore")
    assert await found(settings={"timeout": 8}) == ["a", "sub/b"]


async def test_a_repository_inside_the_workspace_has_only_its_own_rules(found):
    write(".gitignore", "*.log\n")
    write("inner/.git/info/exclude", "mine\n")
    plant(".git/config", "a.log", "inner/a.log", "inner/mine")
    assert await found() == ["inner/a.log"]


async def test_ignore_settings(found):
    plant("a.min.js", "docs/gen/a", "docs/b", "node_modules/m", "venv/v")
    settings = {"extend_ignore": ["*.min.js", "docs/gen/"], "remove_ignore": ["venv"]}
    assert await found(settings=settings) == ["docs/b", "venv/v"]
    assert await found(settings=settings, cwd="docs") == ["docs/b"]
    assert await found(settings=settings, cwd="docs/gen") == ["docs/gen/a"]
    assert await found(settings={"replace_ignore": ["docs"]}) == ["a.min.js", "node_modules/m", "venv/v"]


async def test_a_malformed_ignore_pattern_does_not_disable_the_others(found):
    plant("a", "node_modules/m")
    assert await found(settings={"extend_ignore": ["[oops"]}) == ["a"]


async def test_secrets_links_and_pipes_are_skipped(found, grep):
    plant(".env", "a/.env.prod", ".env.example", ".bos/messages/c", ".bos/skills/s", "../outside/a")
    write("keys", "# needle")
    os.symlink("../outside", "folder-link")
    os.symlink("../outside/a", "file-link")
    os.mkfifo("pipe")
    assert await found(platform={"envfile": "../keys"}) == [".bos/skills/s", ".env.example"]
    assert "approval" in await grep("needle", cwd=".env")


async def test_searching_outside_needs_approval(call, tmp_path):
    async def approve(request):
        return True

    plant("../outside/a", "../outside/.env")
    os.symlink("../outside", "link")
    for tool, arguments in [
        ("GrepSearch", {"query": "needle", "cwd": "link"}),
        ("GlobSearch", {"pattern": "*", "cwd": "../outside"}),
        ("GlobSearch", {"pattern": "../outside/*"}),
        ("GlobSearch", {"pattern": f"{tmp_path}/outside/*"}),
    ]:
        assert "approval" in await call(tool, **arguments)
        assert (await call(tool, approve=approve, **arguments)).removesuffix(":1:needle") == f"{tmp_path}/outside/a"
    assert "searches skip it" in await call("GrepSearch", query="needle", cwd="../outside/.env", approve=approve)
    assert "only before the first wildcard" in await call("GlobSearch", pattern="*/../../outside/*")


async def test_globs(call):
    plant("a.py", "b.md", "src/c.py", "src/x/d.py", "src/x/e.ts", "app/[id]/page.ts")
    for pattern, expected in {
        "*": ".bos/ a.py app/ b.md src/",
        "*.py": "a.py",
        "./**/*.py": "a.py src/c.py src/x/d.py",
        "src/**": "src/c.py src/x/d.py src/x/e.ts",
        "src/": "src/c.py src/x/",
        "*/x/?.{py,ts}": "src/x/d.py src/x/e.ts",
        "{src/x,app/*}/*.ts": "app/[id]/page.ts src/x/e.ts",
        "[ab].*": "a.py b.md",
        "src/c.py": "src/c.py",
    }.items():
        assert (await call("GlobSearch", pattern=pattern)).split() == expected.split()
    assert "use **/*.ts" in await call("GlobSearch", pattern="*.ts")
    assert "does not exist" in await call("GlobSearch", pattern="nowhere/*")
    assert "alternatives" in await call("GlobSearch", pattern="{a,b}" * 40)


async def test_queries(grep, workspace):
    (workspace / "a").write_bytes("\ufefffirst\r\nrun --foo\r\ncall(x)\r\nCafé <b>\r\n".encode())
    (workspace / "binary").write_bytes(b"first\n\0")
    Path(os.fsdecode(b"bad-name-\xff")).write_text("first")
    for query, expected in {
        "--foo": "a:2:run --foo",
        "^first$": "a:1:first",
        r"(?i)CAF\w\b": "a:4:Café <b>",
        r"(?<=run )-": "a:2:run --foo",
        r"\<b\>": "a:4:Café <b>",
        r"\Acall": "a:3:call(x)",
        r"first\s+run": "No matches.",
        "^$": "No matches.",
    }.items():
        assert await grep(query) == expected
    assert await grep("foo", cwd="a") == "a:2:run --foo"
    assert (await grep("call(")).startswith("a:3:call(x)\n[Searched for as plain text")
    assert "plain text" in await grep("[[:alpha:]]")
    assert "something to search for" in await grep("")


async def test_long_lines_are_cut_and_keep_their_numbers(grep):
    write("a", "x" * 3_000_000 + "needle" + "y" * 9_000_000 + "needle\nneedle\n")
    assert await grep("needle") == f"a:1:[cut]{'x' * 100}needle{'y' * 194}[cut]\na:2:needle"


async def test_results_come_in_pages(call, grep):
    names = [f"f{number:03}" for number in range(250)]
    plant(*names)
    *page, note = (await grep("needle", offset=100)).splitlines()
    assert (page, "offset=200" in note) == ([f"{name}:1:needle" for name in names[100:200]], True)
    assert (await call("GlobSearch", pattern="f*")).endswith("read on with offset=200.]")
    assert (await call("GlobSearch", pattern="f*", offset=200)).split() == names[200:]


async def test_a_catastrophic_expression_ends_with_what_it_found(grep):
    write("a", "aa\n" + "a" * 60 + "!\n")
    result = await grep("^(a+)+$", settings={"timeout": 3})
    assert result.startswith("a:1:aa\n[Out of time")


async def test_a_search_that_is_out_of_time_never_says_that_nothing_matches(grep):
    plant("a")
    assert (await grep("needle", settings={"timeout": 0.001})).startswith("[Out of time")


async def test_cancelling_ends_the_search_process(call, monkeypatch):
    write("a", "aa\n" + "a" * 60 + "!\n")
    started = asyncio.Queue()

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.put_nowait(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    turn = asyncio.create_task(call("GrepSearch", query="^(a+)+$"))
    process = await started.get()
    turn.cancel()
    await asyncio.wait([turn])
    assert await asyncio.to_thread(process.wait) == -9


async def test_a_broken_rg_and_modules_in_the_workspace_change_nothing(call, monkeypatch):
    write("../bin/rg", "#!/bin/sh\necho broken >&2\nexit 2\n").chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("../bin"))
    write("json.py", "raise SystemExit('needle')")
    assert await call("GrepSearch", query="needle") == "json.py:1:raise SystemExit('needle')"
