import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bos.core import ConfigError, ExtensionError
from bos.sdk import BosApp
from support.apps import calls, extension, scripted
from support.commands import write

TOOL = "@ep_tool\ndef {0}(): return {0!r}\n"


async def loaded(config=None, point="ep_tool"):
    """The names that are not built in, and the warnings."""
    async with BosApp(config) as app:
        found = app.registry.extensions(point)
        return sorted(name for name in found if found[name].origin.name != "bos-framework"), app.registry.warnings


async def test_the_ten_points_and_the_default_services_exist_with_no_extensions():
    async with BosApp({"platform": {"extensions": []}}) as app:
        kinds = "agent channel chat_store consolidator job_runner mail_route plugin provider tool turn_interceptor"
        points = [name for name in app.registry.names("point") if name.startswith("ep_")]
        assert points == [f"ep_{kind}" for kind in kinds.split()]
        built = [await app.services.get(kind) for kind in ("chat_store", "consolidator", "mail_route", "job_runner")]
        names = [type(each).__name__ for each in built]
        assert names == ["JsonlChatStore", "LLMConsolidator", "JsonlMailRoute", "InProcJobRunner"]
        assert "openai" in app.registry.names("ep_provider")
        assert app.registry.names("ep_tool") == app.agent_names == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothere", "No module named 'nothere'"),
        ("def (:", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit: 0"),
        ("assert False", "AssertionError"),
        ("raise RuntimeError('two\\nlines')", "two lines"),
        (TOOL.format("early"), "registers ep_tool 'early' twice"),
        ("@ep_tool\ndef late(x: 'Missing'): ...", "Missing, is not defined"),
        ("@ep_tool\ndef late(x: Services): ...", "no JSON form"),
        ("@ep_tool(parameters={'type': 'objekt'})\ndef late(): ...", "no JSON Schema"),
        ("@ep_tool('Late')\ndef late(): ...", "name='Late'"),
        ("@ep_chat_store\nclass S:\n    async def read(self, chat_id): ...", "lacks the method append()"),
        ("@hookimpl\ndef bos_turn_evnt(event): ...", "Did you mean 'bos_turn_event'?"),
        ("@hookimpl\ndef bos_turn_event(evnt): ...", "Write bos_turn_event(event)"),
        ("@hookimpl\nasync def bos_turn_event(event): ...", "Remove `async`"),
    ],
)
async def test_a_broken_module_costs_only_itself(source, cause):
    extension("broken", TOOL.format("early") + source)
    extension("healthy", TOOL.format("fine"))
    for _ in ("first sight", "with an index"):
        names, (warning,) = await loaded()
        assert names == ["fine"]
        assert "broken.py did not load" in warning
        assert cause in warning
        assert "\n" not in warning


async def test_a_helper_of_a_broken_module_still_serves_a_healthy_one():
    extension("_shared", TOOL.format("shared"))
    extension("a", "from . import _shared\n1 / 0")
    extension("b", "from . import _shared")
    assert (await loaded())[0] == ["shared"]


async def test_a_hook_that_imports_a_known_module_does_not_register_it_again():
    extension("known", TOOL.format("known"))
    # The reload stands for a first import, in a run that has the module from the index.
    hook = "@hookimpl\ndef bos_doctor_checks():\n    from . import known\n    importlib.reload(known)\n    return []"
    extension("late", f"import importlib\n{hook}")
    async with BosApp() as app:
        app.registry.hook("bos_doctor_checks")(services=app.services, agents=[])
        assert ("known" in app.registry.names("ep_tool"), app.registry.warnings) == (True, [])


async def test_local_files_are_ordinary_python_and_shadow_nothing():
    extension("_helpers", "WORD = 'helped'")
    extension("my-tool.v2", TOOL.format("odd_name"))
    extension("pack/__init__", "from .inner import deep")
    extension("pack/inner", "from .._helpers import WORD\n" + TOOL.format("deep"))
    extension("folder/plain", TOOL.format("nested"))
    write(
        ".bos/extensions/calendar.py",
        """
        from __future__ import annotations
        import calendar
        from dataclasses import dataclass
        from bos.core import ep_tool
        from ._helpers import WORD

        @dataclass
        class Day:
            year: int

        @ep_tool
        def leap(day: Day) -> str:
            return f"{calendar.isleap(day.year)} {WORD}"
        """,
    )
    await asyncio.sleep(0.02)
    assert await loaded() == (["deep", "leap", "nested", "odd_name"], [])
    async with scripted(calls(("leap", {"day": {"year": 2024}}), ("deep", {})), "ok") as app:
        await app.agent().run("c", "go")
    assert app.script.results == ["True helped", "deep"]
    assert not list(Path(".bos").rglob("__pycache__"))


async def test_an_entry_is_a_path_if_it_exists_and_else_a_module(monkeypatch):
    write(".bos/one.py", "from bos.core import *\n" + TOOL.format("from_file"))
    write(".bos/json/x.py", "from bos.core import *\n" + TOOL.format("from_folder"))
    write("lib/listed_by_name.py", "from bos.core import *\n" + TOOL.format("from_module"))
    extension("default_folder", TOOL.format("not_listed"))
    monkeypatch.syspath_prepend("lib")
    entries = ["one.py", "./one.py", "json", "listed_by_name", "no_such_module", "./no/such/path"]
    names, warnings = await loaded({"platform": {"extensions": entries}})
    assert names == ["from_file", "from_folder", "from_module"]
    assert ["no/such/path" in warnings[0], "no_such_module" in warnings[1]] == [True, True]
    assert await loaded() == (["not_listed"], [])


@pytest.mark.parametrize("override", [False, True])
async def test_the_workspace_beats_a_built_in(override):
    file = extension("mine", f"@ep_tool(name='ReadFile', override={override})\ndef mine(): ...")
    async with BosApp() as app:
        assert str(app.registry.get("ep_tool", "ReadFile").origin) == str(file)
        assert ["override=True" in warning for warning in app.registry.warnings] == ([] if override else [True])


async def test_equal_claims_disable_a_name_until_one_is_disabled():
    extension("a", TOOL.format("same") + TOOL.format("own"))
    extension("b", TOOL.format("same"))
    names, (warning,) = await loaded()
    assert names == ["own"]
    assert "a.py and " in warning
    assert "boscli ext disable b.py:same" in warning
    assert await loaded({"platform": {"disabled_extensions": ["b.py:same"]}}) == (["own", "same"], [])
    assert await loaded({"platform": {"disabled_extensions": ["a.py"]}}) == (["same"], [])
    assert await loaded({"platform": {"disabled_extensions": ["same"]}}) == (["own"], [])
    assert "Did you mean 'own'?" in (await loaded({"platform": {"disabled_extensions": ["same", "ownn"]}}))[1][0]


async def test_two_apps_do_not_see_each_others_settings_or_files():
    extension(
        "echo", "@ep_tool\ndef echo(c: ToolContext, word: Setting[str] = ''): return [word, c.services.env.get('MINE')]"
    )
    reply = calls(("echo", {}))
    first = {"exts": {"ep_tool": {"echo": {"word": "one"}}}, "platform": {"envs": {"MINE": "1"}}}
    async with (
        scripted(reply, "ok", config=first) as one,
        scripted(reply, "ok") as two,
        BosApp({}, "elsewhere") as three,
    ):
        await one.agent().run("a", "go")
        await two.agent().run("b", "go")
        assert "echo" not in three.registry.names("ep_tool")
        assert "script" not in three.registry.names("ep_provider")
    assert (one.script.results, two.script.results) == (['["one", "1"]'], ['["", null]'])
    assert "MINE" not in os.environ


def test_the_programs_decorators_register_for_apps_opened_afterwards():
    program = """
        import asyncio
        from bos.core import ep_tool
        from bos.sdk import BosApp

        def mine(): ...

        async def main():
            async with BosApp() as before:
                assert ep_tool(mine) is mine and ep_tool(name="Other")(mine) is mine
                async with BosApp() as after, BosApp({"platform": {"extensions": []}}) as bare:
                    print(*("mine" in app.registry.names("ep_tool") for app in (before, after, bare)))

        asyncio.run(main())
    """
    run = subprocess.run([sys.executable, write("program.py", program)], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("False True True\n", "")


SETTINGS = """
    from pathlib import Path
    import pydantic

    class Limits(pydantic.BaseModel):
        rows: int = 1

    pep_db = ExtensionPoint("pep_db", "Databases.", supplied=["query"])

    @pep_db(defaults={"size": 5, "label": "from defaults"})
    def small(query, bos_dir, size: int, label: str, file: Path | None = None, limits: Limits | None = None):
        return query, size, label, file and file.relative_to(bos_dir), limits and limits.rows
"""


async def test_a_plugins_own_point_gets_settings_as_typed_keywords():
    extension("db", SETTINGS)
    table = {"size": 7, "file": "data/x.db", "limits": {"rows": 3}}
    for _ in ("first sight", "with an index"):
        async with BosApp({"exts": {"pep_db": {"small": table}}}) as app:
            result = await app.registry.invoke("pep_db", "small", query="q")
        assert result == ("q", 7, "from defaults", Path("data/x.db"), 3)


async def test_every_wrong_setting_is_reported():
    extension("db", SETTINGS)
    table = {"size": "7", "lable": "x", "limits": {"row": 3}, "query": "q", "bos_dir": "/"}
    with pytest.raises(ConfigError) as raised:
        await loaded({"exts": {"pep_db": {"small": table}}})
    assert [f"{problem.key}: {problem.message}" for problem in raised.value.problems] == [
        "exts.pep_db.small.size: should be an integer, not a string.",
        "exts.pep_db.small.lable: is not a known key. Did you mean 'label'?",
        "exts.pep_db.small.limits.row: is not a known key. Did you mean 'rows'?",
        "exts.pep_db.small.query: is supplied by BOS, and cannot be configured. Remove it.",
        "exts.pep_db.small.bos_dir: is supplied by BOS, and cannot be configured. Remove it.",
    ]


async def test_a_factory_that_returns_an_incomplete_store_is_named():
    extension("store", "@ep_chat_store\ndef Half(): return object()")
    with pytest.raises(ExtensionError, match=r"'Half' from .*store\.py lacks the method read\(\)"):
        await loaded({"harness": {"chat_store": "Half"}})


HOOKS = """
    from typing_extensions import TypedDict

    class Words(TypedDict):
        names: list[str]

    @hookimpl
    def bos_config_sections(): return {"options.words": Words}

    @hookimpl
    def bos_register_extensions(services):
        for name in services.sections.get("options.words", {}).get("names", []):
            ep_tool(name=name)(lambda: None)

    @hookimpl
    def bos_turn_event(event):
        with open("events", "a") as file: file.write(event.type + " ")
"""


async def test_hooks_declare_config_register_extensions_and_observe():
    extension("words", HOOKS)
    extension("crash", "@hookimpl\ndef bos_turn_event(): 1 / 0")
    async with scripted("ok", config={"options": {"words": {"names": ["alpha"]}}}) as app:
        assert (await app.agent().run("c", "go")).output == "ok"
        assert app.registry.get("ep_tool", "alpha").origin.name.endswith("words.py")
        (warning,) = app.registry.warnings
    assert "crash.py failed: ZeroDivisionError" in warning
    assert Path("events").read_text() == "turn_start text reply turn_end "
    assert await loaded() == ([], [])
    with pytest.raises(ConfigError, match=r"(?s)options.words.names: should be a list.*options.word: .*'words'"):
        await loaded({"options": {"words": {"names": "alpha"}, "word": {}}})


async def test_a_hook_that_fails_registers_nothing():
    extension("half", "@hookimpl\ndef bos_register_extensions():\n    ep_tool(name='x')(lambda: 1)\n    1 / 0")
    names, (warning,) = await loaded()
    assert names == []
    assert "ZeroDivisionError" in warning
