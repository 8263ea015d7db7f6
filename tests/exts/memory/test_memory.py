import json
import os
import re
import shlex
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bos.core import ConfigError, ToolError
from bos.testing import IsolatedApp, calls
from support.commands import boscli, write

FILE = Path(".bos/memory/memories.db")


def opened(config=None, **options):
    modules = "bos.exts.memory.plugin", "bos.exts.memory.sqlite"
    return IsolatedApp(*modules, config=config or {}, bos_dir=Path(".bos").absolute(), **options)


@pytest.fixture
def app():
    with opened(replies=["ok"] * 2) as app:
        yield app


def remember(app, *texts, **options):
    return [app.call_tool("Remember", {"text": text}, **options) for text in texts]


def recall(app, query, **options):
    return re.findall(r"^\[\d+\] \S+: (.*)", app.call_tool("Recall", {"query": query}, **options), re.MULTILINE)


def test_remember_revise_and_forget(app):
    assert remember(app, "Ada lives in Tromsoe", "Ada lives in Tromsoe") == ["Saved as memory 1."] * 2
    app.call_tool("Remember", {"text": "Ada lives in Zanzibar", "replaces": 1})
    assert (recall(app, "tromsoe"), recall(app, "zanzibar")) == ([], ["Ada lives in Zanzibar"])
    app.call_tool("Forget", {"id": 1})
    assert recall(app, "") == []
    assert not re.search(b"romso|anzibar", FILE.read_bytes())
    assert remember(app, "New") == ["Saved as memory 2."]


def test_the_file_is_private_and_made_by_the_first_memory(app):
    assert recall(app, "anything") == []
    with pytest.raises(ToolError, match="no memory 1"):
        app.call_tool("Forget", {"id": 1})
    assert not FILE.parent.exists()
    remember(app, "A fact")
    assert (FILE.stat().st_mode & 0o777, FILE.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_the_section_is_constant_and_needs_the_tools():
    agents = {"main": {}, "bare": {"tools": {"enabled": []}}}
    with opened({"agents": agents}, replies=["ok"] * 3) as app:
        app.ask("hi")
        before = app.script.system_prompt
        remember(app, "A fact")
        app.ask("hi")
        assert app.script.system_prompt == before != ""
        app.ask("hi", agent="bare")
        assert not app.script.system_prompt


def test_the_general_subagent_works_in_its_callers_scope():
    script = [calls(("AskSubagent", {"role": "BOS", "task": "x"})), calls(("Remember", {"text": "A fact"})), "a", "b"]
    modules = "memory.plugin", "memory.sqlite", "subagents.plugin", "agents.general"
    with IsolatedApp(*(f"bos.exts.{name}" for name in modules), replies=script) as app:
        app.ask("Go")
        assert recall(app, "fact") == ["A fact"]


def test_scopes_follow_agent_name():
    with opened({"agents": {"main": {}, "twin": {"agent_name": "main"}, "other": {}}}) as app:
        remember(app, "A fact")
        assert recall(app, "fact", agent="twin") == ["A fact"]
        assert recall(app, "fact", agent="other") == recall(app, "", agent="other") == []
        for tool, arguments in ("Forget", {"id": 1}), ("Remember", {"text": "x", "replaces": 1}):
            with pytest.raises(ToolError, match="no memory 1"):
                app.call_tool(tool, arguments, agent="other")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Meets at Café Zoë in Łódź", "lodz"),
        ("Likes the cafe", "CAFÉ"),
        ("Lives on Hauptstraße", "hauptstrasse"),
        ("Deploys on Fridays", "what is the day for deploying?"),
        ("ユーザーは東京に住んでいます", "東京"),
        ("用户养了一只猫", "我的猫叫什么"),
        ("用Python写代码", "python"),
        ("사용자는 서울에 산다", "서울"),
        ("ผู้ใช้ชอบกาแฟ", "กาแฟ"),
        ("Живёт в Москве", "москве"),
        ("किताब पसंद है", "किताब"),
    ],
)
def test_words_are_found(app, text, query):
    remember(app, text, "The other one is in 京都")
    assert recall(app, query) == [text]


def test_any_query_is_safe(app):
    remember(app, "near and not")
    backend = app.run(app.registry.invoke("pep_memory_backend", "SqliteMemoryBackend"))

    @given(st.text() | st.text('"*^:(){}-+ ANDORNEAT\0'))
    @example('scope:x OR "')
    @example(" ".join(map(str, range(5000))))
    def check(query):
        app.run(backend.search("main", query, 5))

    check()
    assert recall(app, 'NEAR("') == ["near and not"]


def test_old_memories_are_found_among_common_words(app):
    remember(app, "red car", "red walrus")
    backend = app.run(app.registry.invoke("pep_memory_backend", "SqliteMemoryBackend"))

    async def fill():
        for number in range(2100):
            await backend.add("main", f"{('red', 'car')[number % 2]} {number}")

    app.run(fill())
    assert recall(app, "red car")[0] == "red car"
    assert recall(app, "red walrus")[0] == "red walrus"


def test_secrets_are_not_stored():
    with opened(env={"ACME_API_KEY": "k9Zq81xLmw02Pd"}) as app:
        remember(app, "The key is k9Zq81xLmw02Pd")
    assert b"9zq81" not in FILE.read_bytes().lower()


def test_limits():
    with opened({"exts": {"pep_memory_backend": {"SqliteMemoryBackend": {"max_memories": 1}}}}) as app:
        remember(app, "One")
        for text, message in (" ", "empty"), ("x" * 2001, "at most 2000"), ("Two", "is full"):
            with pytest.raises(ToolError, match=message):
                remember(app, text)
        with pytest.raises(ToolError, match="no memory"):
            app.call_tool("Forget", {"id": 2**63})


def test_a_newer_or_damaged_file_is_left_alone(app):
    remember(app, "A fact")
    with closing(sqlite3.connect(FILE)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ToolError, match="newer BOS"):
        remember(app, "Another")
    FILE.write_text("not a database" * 100)
    with pytest.raises(ToolError, match="move it away"):
        remember(app, "Another")
    assert FILE.read_text() == "not a database" * 100


@pytest.mark.parametrize(("key", "message"), [("backnd", "backend"), ("scope", "agent_name"), ("backend", "Sqlite")])
def test_mistaken_bindings(key, message):
    config = {"agents": {"main": {"plugin-bindings": {"MemoryPlugin": {key: "x"}}}}}
    with opened(config) as app, pytest.raises(ConfigError, match=message):
        app.ask("hi")


def memory(*arguments, **options):
    done = boscli("memory", *arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_command(monkeypatch):
    write(".bos/config.toml", '[runtime.actors.ada]\nagent = "BOS"')
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    with ThreadPoolExecutor(4) as pool:  # processes that race to make the file
        added = list(pool.map(lambda n: memory("add", f"Fact {n}")["id"], range(4)))
    assert sorted(added) == [1, 2, 3, 4]
    memory("add", "Elsewhere \x1b[2J", "--scope", "bob")
    assert "\x1b" not in boscli("memory", "list", "--scope", "bob", "-n", "1").stdout
    memory("edit", 1, "Prefers tea")
    editor = write("editor.py", "import sys\nopen(sys.argv[1], 'w').write('Prefers tea with milk')")
    memory("edit", 1, env={**os.environ, "VISUAL": shlex.join([sys.executable, str(editor)])})
    assert [each["text"] for each in memory("search", "tea")] == ["Prefers tea with milk"]
    memory("delete", 2)
    assert [each["id"] for each in memory("export")] == [1, 3, 4]
    assert memory("scopes") == [{"scope": "ada", "memories": 3}, {"scope": "bob", "memories": 1}]
    done = boscli("memory", "delete", 5)
    assert done.returncode != 0
    assert "no memory 5" in done.stderr
    assert "Traceback" not in done.stderr
