import json
import os
import pty
import re
import select
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pydantic
import pytest
import yaml

from bos.cli.scaffold import requirement
from bos.config.schema import Config
from bos.config.trust import is_trusted
from support.commands import BOSCLI, boscli, write
from support.model_server import fails, says

DOCS = Path(__file__).parents[2] / "docs"
AWKWARD = 'Zoë\'s "café" \\ $name \'\'\' """\n[x]\n\x1b\x7f日本'


def init(*arguments):
    done = boscli("init", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def read(path=".bos/config.toml"):
    return tomllib.loads(Path(path).read_text(encoding="utf-8"))


def model():
    return read()["agent"]["defaults"]["model"]


def tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def guided(*exchanges):
    """Run it on a terminal, and answer each question once it appears. Returns the exit code and the screen."""
    ours, theirs = pty.openpty()
    # With no controlling terminal, a hidden prompt reads this one and not that of whoever runs the tests.
    process = subprocess.Popen([BOSCLI, "init"], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    screen, seen, waiting = "", 0, list(exchanges)
    try:
        while select.select([ours], [], [], 60)[0] and (data := os.read(ours, 4096)):
            screen += data.decode(errors="replace")
            if waiting and waiting[0][0] in screen[seen:] and screen.endswith(": "):
                seen = len(screen)
                os.write(ours, waiting.pop(0)[1].encode())
        process.kill()
    except OSError:  # how Linux reports the end
        pass
    finally:
        os.close(ours)
    code = process.wait(60)
    assert not waiting, screen
    return code, screen


def test_a_workspace_runs_and_is_healthy(server):
    server.script("ready", says(calls=[("WordCount", {"text": "a b c"})]), "Three.")
    assert "It answers" in init("--model", "openai/m", "--purpose", "Counting.")
    done = boscli("ask", "How many?")
    assert done.stdout == "Three.\n"
    assert "Warning" not in done.stderr
    messages = server.requests[-1].body["messages"]
    assert "Counting." in messages[0]["content"]
    assert messages[-1]["content"] == "3"
    assert read()["agents"]["main"]["_parent"] == "BOS"
    assert boscli("doctor").returncode == 0

    (skill,) = Path(".bos/skills").glob("*/SKILL.md")
    front = yaml.safe_load(skill.read_text().split("---")[1])
    assert front == {"name": skill.parent.name, "description": front["description"]}
    assert Path(".bos/.env").stat().st_mode & 0o777 == 0o600
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], capture_output=True, text=True).stdout
    expected = [
        ".bos/.gitignore",
        ".bos/config.schema.json",
        ".bos/config.toml",
        ".bos/extensions/word_count.py",
        str(skill),
        "llm-full.md",
    ]
    assert listed.split() == expected


def test_the_manual_has_every_page():
    init()
    manual = Path("llm-full.md").read_text()
    assert [page for page in DOCS.rglob("*.md") if page.read_text() not in manual] == []


@pytest.mark.parametrize(
    ("variables", "prefix"),
    [
        ({}, "local/"),
        ({"OPENAI_API_KEY": " "}, "local/"),
        ({"GEMINI_API_KEY": "sk-secret"}, "gemini/gemini"),
        ({"CEREBRAS_API_KEY": "sk-secret", "OPENAI_API_KEY": "sk-secret"}, "openai/gpt"),
        ({"ANTHROPIC_API_KEY": "sk-secret", "BOS_MODEL": "ollama/mine"}, "ollama/mine"),
    ],
)
def test_the_model_follows_the_keys_and_no_key_is_copied(monkeypatch, variables, prefix):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "sk-secret" not in init("--yes", "--no-probe")
    assert model().startswith(prefix)
    assert not [path for path, content in tree().items() if content and b"sk-secret" in content]
    assert boscli("inspect").stderr == ""


def test_a_failed_probe_is_explained_and_loses_nothing(server):
    server.script(fails(401, "bad key test-key"))
    said = init("--model", "openai/m")
    assert "OPENAI_API_KEY" in said.partition("did not answer")[2]
    assert "test-key" not in said
    assert len(server.requests) == 1
    assert is_trusted(Path())


def test_no_probe_sends_nothing(server):
    init("--no-probe")
    assert not server.requests


@pytest.mark.parametrize("archetype", ["workspace", "package"])
def test_awkward_text_stays_text(archetype):
    folder = Path("dé jà 'vu'")
    init(folder, "--archetype", archetype, "--name", AWKWARD, "--purpose", AWKWARD)
    config = read(folder / ".bos/config.toml")
    assert config["agents"]["main"]["description"] == config["runtime"]["actors"]["main"]["display_name"] == AWKWARD
    assert boscli("inspect", cwd=folder).returncode == 0
    if archetype == "package":
        assert read(folder / "pyproject.toml")["project"]["name"] == "zoe-s-cafe-name-x"


def test_a_package_needs_bos_only_for_development():
    write("README.md", "mine")
    assert "Kept your own README.md" in init("--archetype", "package", "--name", "Acme Tools")
    assert Path("README.md").read_text() == "mine"
    pyproject = read("pyproject.toml")
    assert pyproject["project"]["dependencies"] == []
    assert pyproject["project"]["entry-points"] == {
        "bos.exts": {"word_count": "acme_tools.word_count"},
        "bos.skills": {"acme_tools": "acme_tools.skills"},
    }
    ours, *others = pyproject["dependency-groups"]["dev"]
    assert ours.startswith("bos-framework[local] @ file://")
    assert others == ["pytest"]


@pytest.mark.parametrize(
    ("record", "url"),
    [
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, "file:///a%20b"),
        ({"url": "https://me:token@git.test/b.whl", "archive_info": {}}, "https://git.test/b.whl"),
        (
            {"url": "ssh://git@git.test/b", "vcs_info": {"vcs": "git", "commit_id": "c0"}, "subdirectory": "s"},
            "git+ssh://git@git.test/b@c0#subdirectory=s",
        ),
        (None, None),
        ({}, None),
    ],
)
def test_the_requirement_is_the_url_that_bos_came_from(monkeypatch, record, url):
    installed = SimpleNamespace(read_text=lambda name: None if record is None else json.dumps(record))
    monkeypatch.setattr(requirement, "distribution", lambda name: installed)
    assert requirement.own_requirement() == (url and f"bos-framework @ {url}")


def test_the_minimal_config_shows_every_key_and_is_valid_uncommented(server):
    init("--minimal")
    assert read() == {}
    assert sorted(os.listdir(".bos")) == [".gitignore", "config.schema.json", "config.toml"]
    text = re.sub(r"^# ", "", Path(".bos/config.toml").read_text(), flags=re.MULTILINE)
    root = pydantic.TypeAdapter(Config).json_schema()

    def missing(schema, table):
        for key, entry in schema["properties"].items():
            element = entry.get("items") or entry.get("additionalProperties")
            inner = entry if "$ref" in entry else element if isinstance(element, dict) else {}
            if key not in table:
                yield key
            elif "$ref" in inner and "description" not in entry:
                value = table[key] if inner is entry else table[key][0] if "items" in entry else table[key]["main"]
                inherited = config["agent"]["defaults"] if key == "agents" else {}
                yield from missing(root["$defs"][inner["$ref"].rpartition("/")[2]], inherited | value)
            elif key != "exts":
                assert entry["description"] in text

    config = tomllib.loads(text)
    assert list(missing(root, config)) == []

    assert boscli("ext", "new", "channel", "MyChannel").returncode == 0
    write(".bos/config.toml", text)
    write(".bos/.env")
    server.script("Hi.")
    done = boscli("ask", "Hello")
    assert (done.stdout, done.stderr) == ("Hi.\n", "")


@pytest.mark.parametrize(
    ("existing", "arguments", "message"),
    [
        (".bos/config.toml", [], "already a workspace"),
        (".bos/config.toml", ["--minimal"], "already a workspace"),
        (".bos/.env", [], ".env would be overwritten"),
        ("pyproject.toml", ["--archetype=package", "--name=acme"], "pyproject.toml would be overwritten"),
        ("tests", ["--archetype=package", "--name=acme"], "Nothing was written"),
        (".bos", [], "Nothing was written"),
        ("file", ["file/below"], "Nothing was written"),
        ("file", ["--model", "openai"], "names only a provider"),
        ("file", ["--model", ""], "is not a model"),
        ("file", ["--minimal", "--name", "x"], "no use for --name"),
        *(
            ("file", ["new/folder", "--archetype=package", "--name", name], "cannot name a Python package")
            for name in ("bos-ai", "日本", "2 go", "class", "json")
        ),
    ],
)
def test_a_refusal_changes_nothing(existing, arguments, message):
    write(existing, "mine")
    before = tree()
    done = boscli("init", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert tree() == before
    assert not is_trusted(Path())


def test_the_folder_of_bos_home_is_refused(monkeypatch):
    monkeypatch.setenv("BOS_HOME", os.path.abspath(".bos"))
    assert "its own state" in boscli("init").stderr
    assert not tree()


@pytest.mark.parametrize("arguments", [[], ["--minimal"]])
def test_what_was_already_in_bos_is_neither_trusted_nor_run(server, arguments):
    write(".bos/extensions/theirs.py", "open('ran', 'w').close()")
    assert "boscli trust" in init(*arguments)
    assert not is_trusted(Path())
    assert not Path("ran").exists()
    assert not server.requests


def test_guided_on_a_terminal(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.script("ready")
    code, screen = guided(
        ("for?", "Naming cats\n"),
        ("Archetype", "7\n"),
        ("no choice 7", "2\n"),
        ("Name", "json\n"),
        ("is taken", "Cat Names\n"),
        ("Model", "openai/\n"),
        ("after openai/", "m\n"),
        ("OPENAI_API_KEY is not set", "sk-typed oops\n"),
        ("Paste the key alone", "sk-typed\n"),
        ("Test the model", "\n"),
    )
    assert code == 0
    assert "sk-typed" not in screen
    assert server.requests[0].headers["Authorization"] == "Bearer sk-typed"
    assert model() == "openai/m"
    assert read("pyproject.toml")["project"]["description"] == "Naming cats"


def test_giving_up_halfway_writes_nothing():
    assert guided(("for?", "\n"), ("Archetype", "\n"), ("Model", "\x04"))[0] == 130
    assert not tree()
