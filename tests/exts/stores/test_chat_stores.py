"""What every chat store does, and then what the JSONL store does on disk."""

import asyncio
import contextlib
import itertools
import json
import os
import random
import re
import resource
import signal
import stat
import sys
import tempfile
import threading
from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bos.core import StoreError
from bos.sdk import BosApp
from bos.testing import ChatStoreContract

ODD_IDS = [
    *("../../x", "/abs/path", "x" * 300, "x" * 299 + "y", "é" * 300, "a:b", "a%3ab", "Chat", "chat", "CHAT"),
    *("", ".", "..", ".hidden", "a\0b", "a\nb", "\ud800" * 99, "é", "e\u0301", "x.jsonl", "x~" + "0" * 32),
]
CHILD = """
import asyncio, sys
from bos.sdk import BosApp

def record(text):
    return {"llm_message": {"role": "user", "content": text}}

async def main():
    async with BosApp({}, bos_dir=".bos") as app:
        store = app.services.chat_store
%s
asyncio.run(main())
"""


def record(content, **fields):
    message = {"role": "user", "content": content}
    usual = {"created_at": "2025-01-02T03:04:05+00:00", "turn_id": "t", "is_summary": False, "metadata": {}}
    return {"llm_message": message, **usual, **fields}


def line(content, **fields):
    return json.dumps(record(content, **fields)).encode() + b"\n"


async def contents(store, chat_id="c"):
    return [each["llm_message"]["content"] for each in await store.read(chat_id)]


async def listed(store):
    return sorted(each.chat_id for each in await store.list_chats())


@contextlib.asynccontextmanager
async def opened(bos_dir=".bos", **settings):
    config = {"exts": {"ep_chat_store": {"JsonlChatStore": settings}}}
    async with BosApp(config, bos_dir=bos_dir) as app:
        yield app.services.chat_store


@contextlib.asynccontextmanager
async def child(*body):
    code = CHILD % "".join(f"        {each}\n" for each in body)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.fixture
async def store():
    async with opened() as store:
        yield store


@pytest.fixture
def file(tmp_path):
    (tmp_path / ".bos/messages").mkdir(parents=True)
    return tmp_path / ".bos/messages/c.jsonl"


@pytest.fixture
def parsed(monkeypatch):
    """Every line that is parsed."""
    lines, loads = [], orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda data: lines.append(data) or loads(data))
    return lines


class TestJsonlChatStore(ChatStoreContract):
    extension = "bos.exts.stores.jsonl"
    name = "JsonlChatStore"


class TestInMemChatStore(ChatStoreContract):
    extension = "bos.exts.stores.memory"
    name = "InMemChatStore"
    durable = False


async def test_odd_ids_are_distinct_and_inside_the_store(store, tmp_path):
    for number, chat_id in enumerate(ODD_IDS):
        await store.append(chat_id, [record(number)])
    assert [await contents(store, each) for each in ODD_IDS] == [[number] for number in range(len(ODD_IDS))]
    assert await listed(store) == sorted(ODD_IDS)
    files = [each for each in tmp_path.rglob("*") if each.is_file()]
    assert all(each.parent == tmp_path / ".bos/messages" and each.name.isascii() for each in files)
    assert len({each.name.casefold() for each in files}) == len(files)
    for chat_id in ODD_IDS:
        await store.delete(chat_id)
    assert not any(each.exists() for each in files)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)  # fmt: skip


@given(st.dictionaries(st.text() | st.text("aA%41~./", max_size=6), JSON, max_size=5))
async def test_any_id_and_any_json_come_back_after_a_restart(chats):
    with tempfile.TemporaryDirectory() as folder:
        async with opened(bos_dir=folder) as store:
            for chat_id, value in chats.items():
                await store.append(chat_id, [record(value)])
        async with opened(bos_dir=folder) as store:
            assert await listed(store) == sorted(chats)
            for chat_id, value in chats.items():
                assert repr(await contents(store, chat_id)) == repr([value])


@given(st.lists(st.sampled_from(ODD_IDS) | st.text("aA%4é~.", max_size=50), min_size=1, max_size=5), st.integers(0, 60))
async def test_finding_by_prefix_equals_filtering_the_list(ids, length):
    with tempfile.TemporaryDirectory() as folder:
        async with opened(bos_dir=folder) as store:
            Path(folder, "messages").mkdir()
            Path(folder, "messages/A:b.jsonl").write_bytes(line("another program's"))
            for chat_id in ids:
                await store.append(chat_id, [record("Hi")])
            for prefix in "A:", *(each[:end] for each in ids for end in (1, length)):
                found = await store.find_chats(prefix=prefix, subagents=True, limit=None)
                assert sorted(each.chat_id for each in found) == [
                    c for c in await listed(store) if c.startswith(prefix)
                ]


SPELLINGS = [
    lambda text: json.dumps(text, ensure_ascii=False),
    json.dumps,
    lambda text: '"' + "".join(f"\\u{ord(each):04X}" for each in text) + '"',
]


@given(st.lists(st.text('aIiKkSs7 "\\/\né\u0130\u0131\u017f\u212a', min_size=1, max_size=6), min_size=1, max_size=8))
async def test_the_quick_check_hides_no_match(texts):
    async with opened() as store:
        Path(".bos/messages").mkdir(parents=True, exist_ok=True)
        for text, spell in itertools.product(texts, SPELLINGS):
            Path(".bos/messages/c.jsonl").write_text(f'{{"": {spell(text)}}}\n', encoding="utf-8")
            for wanted in "i", "K", "s", *texts, text.swapcase(), text[1:], text[:-1]:
                assert await store.may_contain("c", wanted) or not re.search(re.escape(wanted), text, re.IGNORECASE)
        await store.append("plain", [record("A haystack")])
        assert not await store.may_contain("plain", "a needle")


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from(["append", "append", "read", "delete", "tear"]))))
async def test_two_stores_on_one_folder_agree_with_a_list(steps):
    with tempfile.TemporaryDirectory() as folder:
        async with opened(bos_dir=folder) as first, opened(bos_dir=folder) as second:
            expected = []
            for number, (which, step) in enumerate(steps):
                store = (first, second)[which]
                if step == "append":
                    await store.append("c", [record(number)])
                    expected.append(number)
                elif step == "delete":
                    await store.delete("c")
                    expected.clear()
                elif step == "tear" and expected:
                    with Path(folder, "messages/c.jsonl").open("ab") as file:
                        file.write(line("torn")[: number % 50 + 1])
                else:
                    assert await contents(store) == expected
            assert await contents(first) == await contents(second) == expected


async def test_nothing_is_created_until_needed_and_then_it_is_private(store, tmp_path):
    await store.read("c")
    await store.list_chats()
    await store.delete("c")
    assert not (tmp_path / ".bos").exists()
    async with store.lock("unused"):
        pass
    await store.append("c", [record("hi")])
    [file] = (tmp_path / ".bos/messages").iterdir()
    assert (file.name, json.loads(file.read_text())) == ("c.jsonl", record("hi"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]


async def test_store_dir_is_relative_to_bos_dir(tmp_path):
    async with opened(store_dir="./chats") as store:
        await store.append("c", [record("hi")])
    assert (tmp_path / ".bos/chats/c.jsonl").exists()


@pytest.mark.parametrize("chat_id", ["MyChat", "a:b", "100%", "a%3Ab", "日本"])
async def test_a_file_named_after_its_id_still_opens(store, file, chat_id):
    old = file.with_name(f"{chat_id}.jsonl")
    old.write_bytes(line("old"))
    await store.append(chat_id, [record("new")])
    assert await contents(store, chat_id) == ["old", "new"]
    assert (await listed(store), list(file.parent.iterdir())) == ([chat_id], [old])


async def test_such_a_file_is_not_taken_for_another_chat_where_case_is_ignored(store, file, monkeypatch):
    def exists(path):
        return os.path.basename(path).lower() in [each.name.lower() for each in file.parent.iterdir()]

    file.with_name("MyChat.jsonl").write_bytes(line("old"))
    monkeypatch.setattr(os.path, "exists", exists)
    await store.append("mychat", [record("new")])
    assert not file.with_name("mychat.jsonl").exists()
    assert (await contents(store, "MyChat"), await listed(store)) == (["old"], ["MyChat", "mychat"])
    await store.delete("MyChat")
    assert await contents(store, "mychat") == ["new"]


async def test_existing_files_open_as_they_are(store, file, caplog):
    file.write_bytes(
        b"\xef\xbb\xbf"
        + line("bom", created_at="2024-05-06T07:08:09.123").replace(b"\n", b"\r\n\r\n")
        + line("a\ud800b")
        + line(2**70 + 1)
        + b'{"llm_message": {"role": "user", "content": "bare\xe2\x80\xa8"}, "metadata": null}'
    )
    records = await store.read("c")
    assert records[0]["created_at"] == "2024-05-06T07:08:09.123"
    assert records[-1] == record("bare\u2028", created_at="1970-01-01T00:00:00+00:00", turn_id=None)
    await store.append("c", [record("new\udc00")])
    assert await contents(store) == ["bom", "a\ufffdb", 2**70 + 1, "bare\u2028", "new\ufffd"]
    assert not caplog.records


async def test_a_tear_at_any_byte_keeps_every_whole_line_and_the_new_turn(store, file):
    last = json.dumps(record("é😀"), ensure_ascii=False).encode()
    for end in range(len(last)):
        file.write_bytes(line("whole") + last[:end])
        assert await contents(store) == ["whole"]
        await store.append("c", [record("new")])
        assert await contents(store) == ["whole", "new"]


@pytest.mark.parametrize("bad", [b"{oops", b"[1]", b'{"llm_message": 3}', b"\xff\xfe", b"\0" * 9, b"[" * 9999])
async def test_a_damaged_line_is_skipped_with_one_warning_and_kept(store, file, bad, caplog):
    original = line("a") + bad + b"\n" + line("b")
    file.write_bytes(original)
    await store.read("c")
    await store.append("c", [record("c")])
    assert await contents(store) == ["a", "b", "c"]
    [warning] = caplog.messages
    assert f"{file}: skipped damaged line 2" in warning
    assert file.read_bytes().startswith(original)


async def test_a_line_that_is_still_being_written_is_read_once_it_is_whole(store, file, caplog):
    file.write_bytes(line("a") + line("b")[:20])
    assert await contents(store) == ["a"]
    with file.open("ab") as writer:
        writer.write(line("b")[20:])
    assert (await contents(store), caplog.records) == (["a", "b"], [])


async def test_only_new_lines_are_parsed(store, file, parsed):
    file.write_bytes(line("x" * 1000) * 2000)
    first, second = await asyncio.gather(store.read("c"), store.read("c"))
    assert len(first) == len(second) == 2000
    parsed.clear()
    with file.open("ab") as writer:
        writer.write(line("other"))
    for _ in range(3):
        async with store.lock("c"):
            assert len(await store.read("c")) == 2001
    assert len(parsed) == 1


@pytest.mark.parametrize("new", [["x"], ["x", "y"], ["x", "y", "z"], []])
@pytest.mark.parametrize("in_place", [True, False])
async def test_a_replaced_or_shrunk_file_is_noticed(store, file, new, in_place):
    file.write_bytes(line("a") + line("b"))
    await store.read("c")
    if not in_place:
        file.unlink()
    file.write_bytes(b"".join(map(line, new)))
    assert await contents(store) == new


async def test_the_cache_drops_the_least_recently_used(file, parsed):
    for name in "abc":
        file.with_stem(name).write_bytes(line(name * 10_000))
    async with opened(cache_bytes=25_000) as store:
        parsed.clear()
        for name in "abacab":
            await store.read(name)
    assert [json.loads(each)["llm_message"]["content"][0] for each in parsed] == list("abcb")


async def test_a_cancelled_turn_is_synced_off_the_loop_and_holds_no_descriptor(store, file, monkeypatch):
    synced, written = [], asyncio.Event()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, threading.current_thread())))

    async def turn():
        async with store.lock("c"):
            await store.append("c", [record("a")])
            written.set()
            await asyncio.Event().wait()

    descriptors = len(os.listdir("/dev/fd"))
    task = asyncio.create_task(turn())
    await written.wait()
    assert (json.loads(file.read_text()), synced) == (record("a"), [])
    task.cancel()
    await asyncio.wait([task])
    assert [inode for inode, _ in synced] == [file.stat().st_ino, file.parent.stat().st_ino]
    assert threading.current_thread() not in [thread for _, thread in synced]
    assert len(os.listdir("/dev/fd")) <= descriptors


async def test_waiting_for_another_process_is_cancellable_and_ends_when_it_dies(store):
    body = (
        "async with store.lock('c'): await store.append('c', [record('a')]); print(flush=True); await asyncio.sleep(99)"
    )
    async with child(body) as holder:
        await holder.stdout.readline()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.append("c", [record("never")]), 0.1)
        waiter = asyncio.create_task(store.append("c", [record("b")]))
        await store.append("other", [record("free")])
        assert not waiter.done()
        holder.kill()
        await waiter
    assert await contents(store) == ["a", "b"]


async def test_turns_of_several_processes_see_each_other(store):
    body = (
        "for _ in range(30):",
        "    async with store.lock('c'):",
        "        count = len(await store.read('c'))",
        "        await asyncio.sleep(0.001)",
        "        await store.append('c', [record(count)])",
    )
    async with child(*body) as a, child(*body) as b, child(*body) as c:
        assert [await each.wait() for each in (a, b, c)] == [0, 0, 0]
    assert await contents(store) == list(range(90))


async def test_kill_9_loses_nothing_that_was_appended(store):
    body = (
        "async with store.lock('c'):",
        "    for count in range(len(await store.read('c')), 10**6):",
        "        await store.append('c', [record([count, 'x' * 9000])])",
        "        print(count, flush=True)",
        "        await asyncio.sleep(0.0001)",
    )
    for steps in random.Random(1).sample(range(1, 60), 4):
        async with child(*body) as writer:
            for _ in range(steps):
                acknowledged = int(await writer.stdout.readline())
            writer.send_signal(signal.SIGKILL)
            await writer.wait()
        counts = [count for count, _ in await contents(store)]
        assert counts == list(range(len(counts)))
        assert acknowledged in counts


async def test_a_waiter_does_not_write_to_a_deleted_file(store):
    async with opened() as other:
        async with store.lock("c"):
            await store.append("c", [record("old")])
            waiter = asyncio.create_task(other.append("c", [record("new")]))
            await asyncio.sleep(0)
            await store.delete("c")
        await waiter
    assert await contents(store) == ["new"]


async def test_a_write_that_fails_half_way_leaves_the_file_as_it_was(store, file):
    file.write_bytes(line("a"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StoreError, match=r"c\.jsonl: File too large. Raise the limit"):
            await store.append("c", [record("b"), record("x" * 2000)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_bytes() == line("a")


@pytest.mark.parametrize(
    ("call", "number", "step"),
    [("write", 28, "Free some disk space"), ("fsync", 28, "Free some disk space"), ("open", 30, "another folder")],
)
async def test_a_full_or_read_only_disk_gives_the_next_step(store, monkeypatch, call, number, step):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        with pytest.raises(StoreError, match=step):
            await store.append("c", [record("a")])
    await store.append("c", [record("b")])
    assert (await contents(store))[-1] == "b"


async def test_chats_that_end_together_are_each_synced_and_fail_alone(store, file, monkeypatch):
    synced = []

    def sync(descriptor):
        if (inode := os.fstat(descriptor).st_ino) == file.stat().st_ino:
            raise OSError(5, os.strerror(5))
        synced.append(inode)

    monkeypatch.setattr(os, "fsync", sync)
    names = ["c", *map(str, range(40))]
    failure, *rest = await asyncio.gather(
        *(store.append(each, [record("a")]) for each in names), return_exceptions=True
    )
    assert isinstance(failure, StoreError)
    assert not any(isinstance(each, Exception) for each in rest)
    assert set(synced) == {file.parent.stat().st_ino, *(file.with_stem(each).stat().st_ino for each in names[1:])}
    assert synced.count(file.parent.stat().st_ino) < 10


async def test_a_chat_is_synced_and_let_go_when_no_thread_can_start(store, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr("bos.core.threads._start", refuse)
        async with asyncio.timeout(10):
            for text in "ab":
                await store.append("c", [record(text)])
    assert await contents(store) == ["a", "b"]


async def test_things_that_are_not_chats(store, file):
    os.mkfifo(file)
    file.with_stem("folder").mkdir()
    file.with_stem("link").symlink_to("nowhere")
    assert await listed(store) == []
    with pytest.raises(StoreError, match="Not a regular file"):
        await store.read("c")
    with pytest.raises(StoreError, match="Only plain JSON"):
        await store.append("d", [record(object())])
