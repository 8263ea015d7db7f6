"""WriteFile and EditFile."""

import asyncio
import errno
import json
import os
import random
import re
from pathlib import Path

import platformdirs
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from bos.core import REDACTED, ToolError
from bos.testing import calls
from support.commands import write

BOM = b"\xef\xbb\xbf"
FILE = Path("a.txt")


def edit(app, old, new, path="a.txt", **more):
    return app.call_tool("EditFile", {"path": path, "old_string": old, "new_string": new, **more})


def put(app, content, path="a.txt", **options):
    return app.call_tool("WriteFile", {"path": str(path), "content": content}, **options)


def read(app, path="a.txt"):
    return app.call_tool("ReadFile", {"path": str(path)})


def recording(requests, answer=True):
    async def approve(request):
        requests.append(request)
        return answer

    return approve


def test_an_edit_asks_with_its_diff_and_keeps_the_mode(open_app):
    write(FILE, "one\ntwo\nthree\n").chmod(0o751)
    with open_app(approve=recording(asked := [])) as app:
        assert edit(app, "two", "2") == "Changed a.txt.\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three"
    assert [(each.reason, each.protected) for each in asked] == [("EditFile wants to change a.txt", False)]
    assert asked[0].detail == "--- a.txt\n+++ a.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three"
    assert (FILE.read_text(), FILE.stat().st_mode & 0o777) == ("one\n2\nthree\n", 0o751)


def test_without_approval_nothing_is_made(open_app):
    with open_app(approve=False) as app, pytest.raises(ToolError, match=r"wants to create d/a\.txt.*allowed_tools"):
        put(app, "x", "d/a.txt")
    assert not Path("d").exists()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (BOM + b"caf\xe9\nx\ry\x0c", "x", "é", BOM + b"caf\xe9\n\xc3\xa9\ry\x0c"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"a.b", ".", r"\1", rb"a\1b"),
    ],
)
def test_edits(app, before, old, new, after):
    FILE.write_bytes(before)
    edit(app, old, new)
    assert FILE.read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "more", "message"),
    [
        ("", "x", {}, "is empty"),
        ("b", "b", {}, "the same"),
        ("b", "x", {}, "2 times, first at lines 2 and 3"),
        ("aa", "x", {}, "2 times"),
        ("b", "x", {"replace_all": "false"}, "schema"),
        ("b  c", "x", {}, "other whitespace"),
        (f"key={REDACTED}", "x", {}, "stands for a secret"),
        ("c", REDACTED, {}, "destroy the real value"),
        ("c", "\ufffd", {}, "destroy that byte"),
        ("c", "\0", {}, "NUL"),
        ("c", "x", {"path": "a.text"}, "Did you mean 'a.txt'"),
        ("c", "x", {"path": "a\0"}, "not a valid path"),
    ],
)
def test_a_refused_edit_changes_nothing(app, old, new, more, message):
    FILE.write_bytes(content := b"aaa\nb\nb c\xe9\n")
    with pytest.raises(ToolError, match=message):
        edit(app, old, new, **more)
    assert FILE.read_bytes() == content


def test_a_marker_that_the_file_holds_may_stay(app):
    write(FILE, f"a {REDACTED}")
    edit(app, f"a {REDACTED}", f"b {REDACTED}")
    assert FILE.read_text() == f"b {REDACTED}"


def test_a_removed_key_is_not_shown_in_the_diff(app):
    write(FILE, "-----BEGIN PRIVATE KEY-----\n" + ("Ab1" * 10 + "\n") * 4 + "-----END PRIVATE KEY-----\n")
    read(app)
    assert "Ab1" not in put(app, "gone\n")


WORDS = st.lists(st.sampled_from([b"a", b"b", b" ", b"\t", "é😀".encode(), b"\xff", b"\x0c", b"\rz"]), max_size=4)
LINES = st.lists(st.tuples(WORDS.map(b"".join), st.sampled_from([b"\n", b"\r\n"])).map(b"".join), max_size=6)
TEXT = st.text("ab \né", max_size=8)


def seen(content):
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


@given(bom=st.sampled_from([b"", BOM]), above=LINES, inside=LINES, below=LINES, new=TEXT)
def test_an_edit_keeps_every_byte_around_it(app, bom, above, inside, below, new):
    head, target, tail = bom + b"".join(above), b"<" + b"".join(inside) + b">", b"".join(below)
    FILE.write_bytes(head + target + tail)
    edit(app, seen(target), new)
    result = FILE.read_bytes()
    assert (result[: len(head)], result[len(result) - len(tail) :]) == (head, tail)
    assert seen(result) == seen(head) + new + seen(tail)


@given(lines=LINES, old=st.text("ab \n", min_size=1, max_size=2), new=TEXT)
def test_replace_all_is_str_replace_on_what_the_model_reads(app, lines, old, new):
    FILE.write_bytes(content := b"".join(lines))
    assume(old in seen(content) and old != new)
    edit(app, old, new, replace_all=True)
    assert seen(FILE.read_bytes()) == seen(content).replace(old, new)
    assert FILE.read_bytes().count(b"\xff") == content.count(b"\xff")


@given(bom=st.sampled_from([b"", BOM]), above=LINES, below=LINES)
def test_overwriting_keeps_the_bytes_of_unchanged_lines(app, bom, above, below):
    FILE.write_bytes(content := bom + b"".join([*above, b"OLD\r\n", *below]))
    read(app)
    put(app, seen(content).replace("OLD", "NEW"))
    assert FILE.read_bytes() == content.replace(b"OLD", b"NEW")


def test_a_large_rewrite_has_a_true_diff_and_a_short_result(open_app):
    chance = random.Random(1)
    old = [f"{number}\n" if number % 3 else "\n" for number in range(20_000)]
    new = [each for line in old for each in chance.choices([[line], [], [line, "x\n"], ["y\n"]], [50, 1, 1, 1])[0]]
    FILE.write_text("".join(old))
    with open_app(approve=recording(asked := [])) as app:
        read(app)
        assert len(put(app, "".join(new))) < 1000
    patched, done = [], 0
    for start, count, body in re.findall(r"@@ -(\d+),(\d+) .*\n([^@]*)", asked[0].detail):
        patched += old[done : int(start) - 1] + [f"{line[1:]}\n" for line in body.splitlines() if line[0] != "-"]
        done = int(start) - 1 + int(count)
    assert "".join(patched + old[done:]) == FILE.read_text() == "".join(new)
    assert asked[0].detail.count("\n-") < 2000


def test_overwriting_needs_a_read_of_this_version_in_this_chat(open_app):
    write(FILE, "one")
    with open_app() as app:
        edit(app, "one", "two")
        with pytest.raises(ToolError, match="have not read"):
            put(app, "x")
        read(app)
    with open_app() as app:
        with pytest.raises(ToolError, match="have not read"):
            put(app, "x", chat_id="other")
        put(app, "three")
        edit(app, "three", "four")
        put(app, "five")
        write(FILE, "FIVE")
        edit(app, "F", "D")
        with pytest.raises(ToolError, match="changed since"):
            put(app, "six")
    assert FILE.read_text() == "DIVE"


@pytest.mark.parametrize("exists", [True, False])
def test_a_change_while_the_user_decides_is_kept(open_app, exists):
    async def approve(request):
        return bool(write(FILE, "the user's"))

    if exists:
        write(FILE, "one")
    with open_app(approve=approve) as app, pytest.raises(ToolError, match="changed while"):
        edit(app, "one", "two") if exists else put(app, "two")
    assert FILE.read_text() == "the user's"


def test_a_failed_write_leaves_the_original(app, monkeypatch):
    def replace(draft, target, real=os.replace):
        if target.endswith("a.txt"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(draft, target)

    write(FILE, "one")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(ToolError, match="No space left"):
        edit(app, "one", "two")
    assert (FILE.read_text(), sorted(os.listdir())) == ("one", [".bos", "a.txt"])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        *[("locked", "read-only"), ("pipe", "pipe"), ("huge", "8 MiB"), ("binary", "binary"), (".", "folder")],
        *[("new/", "folder"), ("binary/a", "Not a directory"), ("x" * 300, "too long"), ("loop", "symbolic")],
    ],
)
def test_what_cannot_be_changed(app, path, message):
    write("locked", "a").chmod(0o444)
    write("binary", "a\0")
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    os.truncate(write("huge"), 2**31)
    for attempt in (lambda: edit(app, "a", "b", path), lambda: put(app, "b", path)):
        with pytest.raises(ToolError, match=message):
            attempt()


def test_a_link_is_written_through(app):
    os.symlink(write(FILE, "one"), "link")
    edit(app, "one", "two", "link")
    assert (FILE.read_text(), os.path.islink("link")) == ("two", True)


async def test_parallel_edits_of_one_file_all_apply(open_app):
    write(FILE, "abcdef")
    async with open_app() as app:
        app.script.replies += [
            calls(("EditFile", {"path": "a.txt", "old_string": c, "new_string": c.upper()})) for c in "abcdef"
        ]
        app.script.replies += ["Done."] * 6
        await asyncio.gather(*(app.aask("Go.", chat_id=chat) for chat in "abcdef"))
    assert FILE.read_text() == "ABCDEF"


def test_which_files_are_protected(open_app, workspace):
    write(".git/config")
    os.symlink(".git", "alias")
    os.symlink(write("scripts/keep").parent, ".git/hooks")
    write("plugins/deep/tool.py")
    config = {"platform": {"envfile": str(write("keys")), "agent_dirs": [str(write("team/x").parent)]}}
    with open_app(Path("plugins"), approve=recording(asked := [], False), config=config) as app:
        own = [
            os.environ["BOS_HOME"],
            os.environ.get("BOS_GLOBAL_CONFIG", "~/.config/bos"),
            platformdirs.user_cache_dir("bos"),
        ]
        protected = [".git/x", ".GIT/x", "alias/x", "scripts/pre-commit", "sub/.git", ".bos/extensions/x.py"]
        protected += ["sub/.Bos/config.toml", "bos.toml", "a/.bos.toml", "plugins/new.py", "PLUGINS/x", "KEYS"]
        protected += [f"{folder}/x" for folder in own] + ["../outside", "team/new.md"]
        ordinary = [".gitignore", ".github/x", ".bosun/x", "plugins2/x", "a.py"]
        for path in protected + ordinary:
            with pytest.raises(ToolError, match="did not allow"):
                put(app, "x", path)
    assert [each.call.arguments["path"] for each in asked if each.protected] == protected


def test_a_config_beside_the_project_does_not_protect_all_of_it(open_app, workspace):
    config = {"permissions": {"allowed_tools": ["WriteFile"]}}
    with open_app(approve=False, bos_dir=workspace, config=config) as app:
        put(app, "x")
        for path in "extensions/x.py", "agents/x.md", "checkpoints/x":
            with pytest.raises(ToolError, match="skip_requests"):
                put(app, "x", path)


def test_moving_the_state_leaves_the_configs_folder_protected(open_app, workspace):
    config = {"permissions": {"allowed_tools": ["WriteFile"]}, "options": {"data_directory": "../../state"}}
    with open_app(approve=False, bos_dir=workspace / "conf", config=config) as app:
        put(app, "x")
        for path in "conf/skills/a/SKILL.md", "conf/templates/x.md":
            with pytest.raises(ToolError, match="skip_requests"):
                put(app, "x", path)


def test_moving_the_state_leaves_the_earlier_state_secret(open_app):
    write(".bos/messages/old.jsonl", "needle")
    write(".bos/skills/a/SKILL.md", "needle")
    with open_app(approve=False, config={"options": {"data_directory": "../../state"}}) as app:
        assert app.call_tool("GrepSearch", {"query": "needle"}) == ".bos/skills/a/SKILL.md:1:needle"
        with pytest.raises(ToolError, match="may hold secrets"):
            app.call_tool("ReadFile", {"path": ".bos/messages/old.jsonl"})


@pytest.mark.parametrize("path", [".env", "../outside"])
def test_a_denied_edit_tells_nothing_of_a_file_that_is_not_free_to_read(open_app, path):
    write(path, "guess")
    answers = set()
    with open_app(approve=False) as app:
        for guess in "guess", "wrong":
            with pytest.raises(ToolError, match="approval") as refusal:
                edit(app, guess, "x", path)
            answers.add(str(refusal.value))
    assert len(answers) == 1


@pytest.mark.parametrize("bos_dir", [".bos", "../state"])
def test_saved_output_and_skills_are_free_to_read(open_app, bos_dir):
    write(f"{bos_dir}/.gitignore", "/*\n!/skills/\n")
    with open_app(approve=False, bos_dir=bos_dir) as app:
        for folder in "outputs", "skills":
            file = write(f"{bos_dir}/{folder}/a.txt", "needle")
            assert read(app, file) == "needle"
            for cwd in file, file.parent:
                assert ":1:needle" in app.call_tool("GrepSearch", {"query": "needle", "cwd": str(cwd)})
        os.unlink(f"{bos_dir}/.gitignore")
        assert "outputs" not in app.call_tool("GrepSearch", {"query": "needle"})
        with pytest.raises(ToolError, match="approval"):
            read(app, f"{bos_dir}/outputs/../messages/test.jsonl")


def test_the_schemas_are_small(open_app):
    with open_app(replies=["Hi."]) as app:
        app.ask("Hi")
        tools = [
            each for each in app.script.requests[0]["tools"] if each["function"]["name"] in ("WriteFile", "EditFile")
        ]
    assert len(tools) == 2
    assert len(json.dumps(tools)) <= 900
