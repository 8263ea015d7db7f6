import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from bos.cli.scaffold.outlines import HOOKS, KINDS
from bos.config.trust import trust
from bos.core import contract
from bos.core.extensions.hooks import HookSpecs
from support.commands import boscli, write

ROOT = Path(__file__).parents[2]
EVERY_KIND = [(kind, f"My{kind.title().replace('_', '')}") for kind in KINDS]
EVERY_KIND += [("hook", "turn-log"), ("bos_config_sections", "phrases"), ("hook", "bos_doctor_checks")]
EVERY_KIND += [("bos_approval", "git-is-fine"), ("bos_price", "prices"), ("bos_chat_deleted", "tidy")]
EVERY_KIND += [("bos_run_event", "outcomes"), ("bos_gateway_routes", "names"), ("bos_watched_paths", "glossary")]
EVERY_KIND += [("pep_style", "Loud"), ("ep_tool", "str"), ("tool", "class"), ("mail-route", "Envelope")]
POINT_WITH_METHODS = """
    from bos.core import ExtensionPoint

    shelves = ExtensionPoint("pep_shelf", "Places for things.", methods=["put", "take"])
"""


@pytest.fixture
def workspace():
    write(".bos/config.toml", '[runtime.actors.main]\nagent = "BOS"\n')
    trust(Path())


def new(*arguments, **options):
    done = boscli("ext", "new", *arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def passes(*command):
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def show_as_installed(monkeypatch):
    """What an editable install of the project in this folder leaves on the import path."""
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    groups = project["entry-points"].items()
    sections = ([f"[{group}]", *(f"{name} = {value}" for name, value in each.items())] for group, each in groups)
    write("site/acme-0.1.dist-info/entry_points.txt", "\n".join(line for section in sections for line in section))
    write("site/acme-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 0.1\n")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(os.path.abspath(each) for each in ("site", "src")))


def assert_sound(cache, tests, *sources):
    done = boscli("doctor")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    passes("pytest", "-q", "-W", "error", "-p", "no:asyncio", tests)
    for tool in "ruff", "mypy":
        pytest.importorskip(tool, reason=f"the generated files work, but {tool} is not installed to check them")
    rules = ",".join(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["lint"]["select"])
    passes("ruff", "check", "--line-length=120", "--select", rules, tests, *sources)
    passes("ruff", "format", "--line-length=120", "--diff", tests, *sources)
    passes("mypy", "--strict", "--cache-dir", cache.mkdir("mypy"), tests, *sources)


def test_every_point_and_hook_has_a_template():
    assert {f"ep_{kind}" for kind in KINDS} == {name for name in vars(contract) if name.startswith("ep_")}
    assert set(HOOKS) == {name for name in vars(HookSpecs) if name.startswith("bos_")}


@pytest.mark.xdist_group("mypy")  # the two share its cache
def test_each_kind_works_in_a_workspace(workspace, server, cache):
    write(".bos/extensions/__init__.py")  # for mypy, which would not follow a relative import without it
    write(".bos/extensions/shelves.py", POINT_WITH_METHODS)
    said = {name: new(point, name) for point, name in [*EVERY_KIND, ("pep_style", "Soft"), ("pep_shelf", "Box")]}
    assert "pytest .bos/tests/test_my_tool.py" in said["MyTool"]
    assert "declares it" in said["Loud"]
    assert "declares it" not in said["Soft"]

    # Follow what it said about selecting each.
    shown = [line.strip() for text in said.values() for line in text.partition(".toml")[2].splitlines()[1:]]
    harness = [
        line for line in shown if line.startswith(("interceptors", "chat_", "consol", 'mail_route = "My', "job"))
    ]
    others = [line for line in shown if line not in harness and not line.startswith(("[harness]", "mail_route"))]
    assert len(harness) == 5
    lines = ['[agent.defaults]\nmodel = "MyProvider/any"', "[harness]", *harness, *others]
    write(".bos/config.toml", Path(".bos/config.toml").read_text() + "\n".join(lines))
    done = boscli("ask", "--agent", "MyAgent", "Hello")
    reports = "turn-log: MyAgent used 0 tokens\noutcomes: MyAgent answered\n"
    assert (done.stdout, done.stderr) == ("Hello\n", reports)
    assert_sound(cache, ".bos/tests", ".bos/extensions")


@pytest.mark.xdist_group("mypy")
def test_each_kind_works_in_a_package(monkeypatch, server, cache):
    assert boscli("init", "--archetype=package", "--name=acme", "--model=openai/m", "--no-probe").returncode == 0
    before = Path("pyproject.toml").read_text()
    for point, name in EVERY_KIND:
        assert "installed again" in new(point, name, cwd="src")
    after = Path("pyproject.toml").read_text().splitlines()
    assert [line for line in after if line in before.splitlines()] == before.splitlines()
    assert 'my_tool = "acme.my_tool"' in after

    assert "Install the package" in boscli("ext", "new", "pep_style", "Soft").stderr
    show_as_installed(monkeypatch)
    new("pep_style", "Soft")
    show_as_installed(monkeypatch)
    assert boscli("ask", "--model", "MyProvider/any", "Hello").stdout == "Hello\n"
    assert_sound(cache, "tests", "src")
    assert boscli("init", "other", "--no-probe").returncode == 0
    assert "WordCount" not in boscli("doctor", cwd="other").stdout  # the two projects' examples do not clash


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tol", "X"], "Did you mean 'tool'?"),
        (["zzz", "X"], "or pep_<name>"),
        (["pep_a.b", "X"], "no extension point"),
        (["command", "recent"], "boscli.commands"),
        (["tool", "../up"], "as in Up."),
        (["tool", 'say "hé"\n'], "as in SayHe."),
        (["tool", ""], "as in Weather."),
        (["agent", "Taken"], "taken.py would be overwritten"),
        (["tool", "Tested"], "test_tested.py would be overwritten"),
        (["tool", "Mine"], "already an ep_tool 'Mine'"),
        (["tool", "X", "-c", "default"], "boscli init"),
    ],
)
def test_a_refusal_writes_nothing(workspace, arguments, message):
    write(".bos/extensions/taken.py", "from bos.core import ep_tool\n@ep_tool\ndef Mine(): 'Do it.'")
    write(".bos/tests/test_tested.py")
    before = files()
    done = boscli("ext", "new", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert files() == before


def test_it_needs_a_trusted_workspace():
    assert "boscli init" in boscli("ext", "new", "tool", "X").stderr
    write(".bos/config.toml")
    assert "not trusted" in boscli("ext", "new", "tool", "X").stderr
    assert list(files()) == [Path(".bos/config.toml")]


def test_a_taken_entry_point_takes_the_files_back():
    write("pyproject.toml", '[project.entry-points."bos.exts"]\nweather = "flat.tools"\n')
    write("flat/tools.py")
    before = files()
    assert "already has an entry point 'weather'" in boscli("ext", "new", "tool", "Weather").stderr
    assert files() == before
    assert not Path("tests").exists()
    new("tool", "Other")
    assert Path("flat/other.py").exists()


def test_it_says_what_stands_in_the_way(workspace):
    write(
        ".bos/config.toml",
        """
        platform.extensions = ["bos.exts"]
        harness.chat_store = "NotWrittenYet"
        agents.main.tools.enabled = ["GlobSearch"]
        """,
    )
    said = new("tool", "ReadFile")
    assert "override=True" in said
    assert 'add "./extensions" to [platform] extensions' in said
    assert "[agents.main] leaves it out" in said
