"""Installed packages and the index, each run in a new process."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.apps import extension, install
from support.commands import write

PROGRAM = """
import asyncio, json, sys
from bos.sdk import BosApp

async def main(config, invoke):
    async with BosApp(config) as app:
        tools = app.registry.extensions("ep_tool").values()
        mine = {tool.name: str(tool.origin) for tool in tools if tool.origin.name != "bos-framework"}
        result = invoke and await app.registry.invoke("ep_tool", invoke)
        print(json.dumps(dict(tools=mine, result=result, warnings=app.registry.warnings, modules=list(sys.modules))))

asyncio.run(main(*json.loads(sys.argv[1])))
"""


def tool(name, result="None"):
    return f"@ep_tool\ndef {name}(size: Setting[int] = 1): return {result}\n"


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("own-cache")))
    return folder


def run(config=None, invoke=None, **env):
    time.sleep(0.02)  # a file that changed within a clock tick is not indexed
    command = [sys.executable, "-P", "-c", PROGRAM, json.dumps([config, invoke])]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(**json.loads(done.stdout.splitlines()[-1]), stdout=done.stdout)


def index_files():
    return list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.json"))


def test_a_point_is_indexed_even_if_the_first_program_had_already_imported_it(site):
    write(site / "shapes.py", "from bos.core import ExtensionPoint\npep_shape = ExtensionPoint('pep_shape')")
    install(site, "acme", "from shapes import pep_shape\n@pep_shape\ndef circle(size: int = 1): ...")
    time.sleep(0.02)
    subprocess.run([sys.executable, "-P", "-c", f"import shapes\n{PROGRAM}", "[null, null]"], check=True)
    assert run({"exts": {"pep_shape": {"circle": {"size": 2}}}}).warnings == []


def test_a_module_is_imported_on_first_sight_and_then_only_when_invoked(site):
    install(site, "acme-tools", tool("a", "size"))
    extension("local", "print('local was imported')\n" + tool("b"))
    config = {"exts": {"ep_tool": {"a": {"size": 3}}}}
    first, warm, invoked = run(config), run(config), run(config, "a")
    assert first.tools == warm.tools == {"a": "acme-tools 1.0", "b": str(Path(".bos/extensions/local.py").absolute())}
    assert ["acme_tools" in each.modules for each in (first, warm, invoked)] == [True, False, True]
    assert ["local was imported" in each.stdout for each in (first, warm)] == [True, False]
    assert "pydantic" not in warm.modules + invoked.modules
    assert invoked.result == 3
    assert "acme_tools" in run(BOS_NO_INDEX="1").modules


def test_installs_upgrades_and_removals_show_on_the_next_run(site):
    assert run().tools == {}
    package = install(site, "acme", tool("old"))
    assert run().tools == {"old": "acme 1.0"}
    shutil.rmtree(site / "acme-1.0.dist-info")
    install(site, "acme", tool("newer"), version="2.0")
    assert run().tools == {"newer": "acme 2.0"}
    shutil.rmtree(site / "acme-2.0.dist-info")
    shutil.rmtree(package)
    assert run().tools == {}


@pytest.mark.parametrize("where", ["package", "workspace"])
def test_an_edit_to_any_file_of_a_plugin_shows(site, where):
    source = "from ._names import NAME\nep_tool(name=NAME)(lambda: None)"
    folder = install(site, "acme", source) if where == "package" else extension("main", source).parent
    names = write(folder / "_names.py", "NAME = 'one'")
    assert list(run(PYTHONDONTWRITEBYTECODE="1").tools) == ["one"]
    before = names.stat()
    names.write_text("NAME = 'two'")
    os.utime(names, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(run().tools) == ["two"]


def test_what_an_import_read_is_followed(site):
    extension("_flags", "import os\nON = os.getenv('FLAG')")
    extension("a", "from ._flags import ON\n" + tool("always"))
    extension("b", "from ._flags import ON\nep_tool(name='b')(lambda: 1)\nif ON: ep_tool(name='on')(lambda: 1)")
    extension("c", "import pathlib\nep_tool(name=pathlib.Path('name.txt').read_text())(lambda: 1)")
    extension("d", "import os\nep_tool(name='found' if os.path.exists('marker') else 'absent')(lambda: 1)")
    write("name.txt", "first")
    assert sorted(run().tools) == ["absent", "always", "b", "first"]
    assert "on" in run(FLAG="1").tools
    assert "on" not in run().tools
    write("name.txt", "second")
    assert "second" in run().tools
    write("marker")
    assert "found" in run().tools


@pytest.mark.parametrize(
    "source",
    [
        "",
        "import os\nos.environ['SET_BY_PLUGIN'] = '1'\n" + tool("a"),
        "import os\nif any(name.startswith('ACME_') for name in os.environ): pass\n" + tool("a"),
        "import sys\nsys.path.append('lib')\n" + tool("a"),
        "import os\nep_tool(name='a', description=os.environ['ACME_KEY'].strip())(lambda: 1)",
    ],
    ids=["registers nothing", "sets a variable", "scans the variables", "changes the path", "holds a secret"],
)
def test_a_module_that_the_index_cannot_stand_in_for_is_always_imported(site, source):
    install(site, "acme", source)
    install(site, "lazy", tool("z"))
    run(ACME_KEY='very-secret-value" ')
    modules = run(ACME_KEY='very-secret-value" ').modules
    assert ("acme" in modules, "lazy" in modules) == (True, False)
    assert not any("very-secret-value" in file.read_text() for file in index_files())


def test_a_default_that_could_be_a_key_is_in_no_schema(site):
    source = "import pydantic\nclass In(pydantic.BaseModel):\n    key: str = 'sk-nested'\n"
    install(site, "acme", source + "@ep_tool\ndef a(value: In, key: str = 'sk-plain'): ...")
    assert list(run().tools) == ["a"]
    assert not any("sk-" in file.read_text() for file in index_files())


def test_the_current_folder_is_followed_where_it_shows(site, monkeypatch):
    install(site, "acme", "import pathlib\nep_tool(name=str((pathlib.Path.cwd() / 'marker').exists()))(lambda: 1)")
    assert list(run().tools) == ["False"]
    monkeypatch.chdir(write("other/marker").parent)
    assert list(run().tools) == ["True"]


def test_an_edit_that_python_itself_would_miss(site):
    source = install(site, "acme", tool("old")) / "__init__.py"
    second = int(time.time()) * 10**9
    os.utime(source, ns=(second, second))
    run(PYTHONDONTWRITEBYTECODE="")
    os.utime(next(site.rglob("*.pyc")), ns=(second, second + 1000))
    source.write_text(source.read_text().replace("old", "new"))
    os.utime(source, ns=(second, second + 2000))
    assert list(run().tools) == ["new"]


def test_workspace_files_that_share_state_load_together(site):
    extension("_shared", "FORMATS = []")
    extension("a", "from ._shared import FORMATS\nFORMATS.append('csv')\n" + tool("a"))
    extension("b", "from ._shared import FORMATS\n" + tool("b", "FORMATS"))
    assert [run(invoke="b").result for _ in range(2)] == [["csv"], ["csv"]]


def test_a_linked_folder_loads_even_if_its_path_is_the_start_of_the_links(site):
    shared = write(".bos/ext/shared.py", "from bos.core import *\n" + tool("shared")).parent
    (extension("own", tool("own")).parent / "linked").symlink_to(shared.absolute())
    assert sorted(run().tools) == ["own", "shared"]


def test_an_entry_point_that_names_a_function_is_reported(site):
    install(site, "acme", "def register(): ...")
    write(site / "acme-1.0.dist-info/entry_points.txt", "[bos.exts]\nacme = acme:register\n")
    assert "which BOS does not call" in run().warnings[0]


def test_a_failure_is_not_remembered(site):
    install(site, "acme", "import os\nos.stat('needed')\n" + tool("a"))
    (warning,) = run().warnings
    assert "acme of acme 1.0 did not load: FileNotFoundError" in warning
    write("needed")
    assert list(run().tools) == ["a"]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:40], lambda text: "[]", lambda text: text.replace('"unique"', '"wrong"')]
)
def test_a_damaged_index_costs_time_only(site, damage):
    install(site, "acme", tool("unique"))
    run()
    for file in index_files():
        file.write_text(damage(file.read_text()))
    assert list(run().tools) == ["unique"]


def test_an_unwritable_cache_costs_time_only(site):
    install(site, "acme", tool("a"))
    result = run(XDG_CACHE_HOME=str(write("not-a-folder")))
    assert (list(result.tools), result.warnings) == (["a"], [])


def test_damaged_and_repeated_distributions(site, tmp_path_factory):
    install(site, "acme", tool("a"))
    second = tmp_path_factory.mktemp("second")
    shutil.copytree(site / "acme-1.0.dist-info", second / "acme.egg-info")
    (site / "empty-1.0.dist-info").mkdir()
    write(site / "malformed-1.0.dist-info/entry_points.txt", "[bos.exts]\nno equals sign\n")
    write(site / "binary-1.0.dist-info/entry_points.txt").write_bytes(b"\xff\xfe")
    result = run({"agents": {"a": {}}}, PYTHONPATH=f"{site}:{second}")
    assert result.warnings == []
    assert result.tools == {"a": "acme 1.0"}


def test_clashes_between_packages_and_the_workspace(site):
    install(site, "one", "import two\n" + tool("same") + tool("ReadFile"))
    install(site, "two", tool("same") + tool("of_two"))
    for _ in ("first sight", "with an index"):
        result = run()
        assert result.tools == {"ReadFile": "one 1.0", "of_two": "two 1.0"}
        assert "one 1.0 and two 1.0 each register it" in result.warnings[1]
    assert run({"platform": {"disabled_extensions": ["two"]}}).tools == {"ReadFile": "one 1.0", "same": "one 1.0"}
    extension("mine", tool("same"))
    assert run().tools["same"].endswith("mine.py")


def test_packages_load_only_with_bos_exts_or_by_name(site):
    install(site, "acme", tool("a"))
    assert run({"platform": {"extensions": []}}).tools == {}
    twice = run({"platform": {"extensions": ["acme", "bos.exts"]}})
    assert (twice.tools, twice.warnings) == ({"a": "acme 1.0"}, [])
