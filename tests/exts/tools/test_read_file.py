import json
import os
import random
import re
import tracemalloc

import pytest

from support.commands import write

NOTE = re.compile(r"\n\[Cut .* Read on with (.*)\.\]\Z")


async def test_pages_of_lines(call):
    write("a.txt", "1\n2\n3\n4\n5")
    assert await call("ReadFile", path="a.txt") == "1\n2\n3\n4\n5"
    page = await call("ReadFile", path="a.txt", line_offset=1, limit=2)
    assert page == "2\n3\n[Cut after line 3. Read on with line_offset=3.]"
    assert await call("ReadFile", path="a.txt", line_offset=3, limit=2) == "4\n5"
    assert await call("ReadFile", path="a.txt", line_offset=9) == "[Past the end: the file has 5 lines.]"
    assert "Past the end" in await call("ReadFile", path="a.txt", byte_offset=2**62)
    assert "0 or more" in await call("ReadFile", path="a.txt", line_offset=-1)


@pytest.mark.parametrize("seed", range(4))
async def test_following_the_notes_reads_every_character_once(call, workspace, seed):
    chance = random.Random(seed)
    lines = ["".join(chance.choices("aé€😀", k=chance.choice([0, 5, 900, 25_000]))) for _ in range(12)] + ["end"]
    (workspace / "a.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    raw, text, offsets = (workspace / "a.txt").read_bytes(), "", {}
    while note := NOTE.search(page := await call("ReadFile", path="a.txt", limit=3, **offsets)):
        offsets = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", note[1])}
        mid_line = "byte_offset" in offsets and raw[offsets["byte_offset"] - 1] != ord("\n")
        text += page[: note.start()] + ("" if mid_line else "\n")
    assert text + page == "\n".join(lines)


async def test_a_huge_line_and_a_huge_file_take_little_memory(call, workspace):
    with (workspace / "log").open("wb") as file:
        file.write(b"x" * 3_000_000 + b"\n")
        file.seek(2**28)
        file.write(b"\nlast\n")
    assert (await call("ReadFile", path="log")).endswith("Read on with byte_offset=30000, line_offset=0.]")
    tracemalloc.start()
    try:
        assert await call("ReadFile", path="log", line_offset=2) == "last\n"
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


async def test_a_2_gb_log_is_read_and_searched_in_pages_with_little_memory(call, workspace):
    with (workspace / "log").open("wb") as file:
        file.write(b"started\n" * 2**18)
        file.seek(2**31)
        file.write(b"failed\n")
    assert (await call("ReadFile", path="log", limit=1)).endswith("Read on with line_offset=1.]")
    tracemalloc.start()
    try:
        assert await call("ReadFile", path="log", byte_offset=2**31) == "failed\n"
        assert (await call("GrepSearch", query="started", cwd="log")).endswith("read on with offset=100.]")
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


async def test_what_is_not_a_text_file(call, workspace):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    (workspace / "image").write_bytes(b"\x89PNG\0\0")
    (workspace / "latin").write_bytes(b"caf\xe9\n")
    write("empty")
    for path, expected in {
        "pipe": "not a regular file",
        "loop": "symbolic links",
        "image": "binary",
        "latin": "caf\ufffd\n[Bytes that are not UTF-8",
        "empty": "is empty",
        ".": "is a folder",
        "emtpy": "does not exist. Did you mean 'empty'?",
        "a\0b": "not a valid path",
        "x" * 5000: "too long",
    }.items():
        assert expected in await call("ReadFile", path=path)


@pytest.mark.parametrize(
    "path",
    [
        *("../work-other/a", "link-out", "folder-out/a", "~/a", "link-to-env", ".env", "app/.env.local", ".ENV"),
        *("prod.env", ".bos/messages/c.jsonl", ".bos/skills/../gateway.state", "keys.txt"),
    ],
)
async def test_outside_paths_and_secrets_need_approval(call, workspace, monkeypatch, path):
    outside = write("../work-other/a")
    monkeypatch.setenv("HOME", str(outside.parent))
    os.symlink(outside, "link-out")
    os.symlink(outside.parent, "folder-out")
    os.symlink(".env", "link-to-env")
    write("keys.txt")
    real = write(os.path.realpath(os.path.expanduser(path)), "# hunter2")
    reasons = []

    async def approve(request):
        reasons.append(request.reason)
        return True

    platform = {"envfile": "../keys.txt"}
    refusal = await call("ReadFile", path=path, platform=platform)
    assert "approval" in refusal
    assert "hunter2" not in refusal
    assert await call("ReadFile", path=path, platform=platform, approve=approve) == "# hunter2"
    [reason] = reasons
    assert str(real) in reason


async def test_a_refusal_does_not_tell_what_exists(call):
    assert "approval" in await call("ReadFile", path="../missing")


@pytest.mark.parametrize("path", [".env.example", ".bos/skills/s/SKILL.md", "a/../b", "env.py", ".bosun/a"])
async def test_other_paths_inside_are_free(call, workspace, path):
    real = write(os.path.normpath(path), "free")
    os.symlink(real, "link")
    for spelling in path, str(real), "link":
        assert await call("ReadFile", path=spelling) == "free"


async def test_the_schemas_are_short_and_hide_the_settings(call, server):
    await call("ReadFile", path="a")
    tools = {each["function"]["name"]: each for each in server.requests[0].body["tools"]}
    for name, parameters in {
        "ReadFile": ["path", "line_offset", "limit", "byte_offset"],
        "GlobSearch": ["pattern", "cwd", "offset"],
        "GrepSearch": ["query", "cwd", "offset"],
    }.items():
        assert list(tools[name]["function"]["parameters"]["properties"]) == parameters
        assert len(json.dumps(tools[name])) < 700


async def test_the_size_of_a_page_is_a_setting(call):
    write("a.txt", f"{'x' * 59}\n" * 3)
    assert (await call("ReadFile", path="a.txt", settings={"page_bytes": 130})).endswith("line_offset=2.]")
    assert "must be 100 or more" in await call("ReadFile", path="a.txt", settings={"page_bytes": 0})
