from pathlib import Path

import pytest

from bos.core import ConfigError, StoreError
from bos.sdk.migration import StoreChoice, migrate_chats
from support.apps import scripted
from support.commands import boscli, write

OLD, NEW = StoreChoice("JsonlChatStore"), StoreChoice("JsonlChatStore", {"store_dir": "new"})


def chat(path, *texts):
    write(f".bos/{path}.jsonl", "".join(f'{{"llm_message": {{"role": "user", "content": "{t}"}}}}\n' for t in texts))


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(".bos", folder).iterdir()}


async def test_it_resumes_and_overwrites_nothing():
    for name in ("absent", "half", "ahead", "clash"):
        chat(f"messages/{name}", "a", "b")
    write(".bos/messages/damaged.jsonl", "{\n")
    chat("new/half", "a")
    chat("new/ahead", "a", "b", "c")
    chat("new/clash", "x")
    source, target = files("messages"), files("new")
    async with scripted() as app:
        left_out = {"different": ["clash"], "empty": ["damaged"]}
        assert await migrate_chats(app.services, OLD, NEW) == {"copied": 2, "present": 1, **left_out}
        assert await migrate_chats(app.services, OLD, NEW) == {"copied": 0, "present": 3, **left_out}
    assert files("messages") == source
    assert [name for name in target if files("new")[name] != target[name]] == ["half.jsonl"]
    assert files("new")["half.jsonl"][0].count(b"\n") == 2


async def test_a_target_that_keeps_nothing_or_is_the_source_is_refused():
    chat("messages/c", "a")
    async with scripted() as app:
        with pytest.raises(StoreError, match="did not give back chat 'c'"):
            await migrate_chats(app.services, OLD, StoreChoice("InMemChatStore"))
        with pytest.raises(ConfigError, match="both JsonlChatStore"):
            await migrate_chats(app.services, OLD, OLD)
        with pytest.raises(ConfigError, match="Did you mean 'store_dir'"):
            await migrate_chats(app.services, OLD, StoreChoice("JsonlChatStore", {"storedir": "x"}))


def test_the_command_fails_on_a_clash():
    chat("messages/c", "a")
    chat("new/c", "b")
    done = boscli("-c", str(write(".bos/config.toml")), "chats", "migrate", "--to-setting", "store_dir=new")
    assert done.returncode == 1
    assert "another history under the same id: 'c'" in done.stderr
