"""`doctor`, `inspect`, `ext list`, `ext show`, `ext enable` and `ext disable`."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from support.apps import extension, install
from support.commands import boscli, write

MODEL = '[agent.defaults]\nmodel = "openai/m"\n'
TOOL = "@ep_tool\ndef {0}(): ...\n"


@pytest.fixture(autouse=True)
def config(server, monkeypatch):
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    return write(".bos/config.toml", MODEL)


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    return folder


def as_json(*arguments):
    return json.loads(boscli(*arguments, "--json").stdout)


def states():
    return {(row["name"], Path(row["origin"]).name): row["state"] for row in as_json("ext", "list")}


def test_a_healthy_workspace(server):
    done = boscli("doctor")
    assert (done.returncode, done.stderr, server.requests) == (0, "", [])
    assert done.stdout.startswith("No faults")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothere", "No module named 'nothere'"),
        ("import _beside", "from . import _beside"),
        ("def (:", "SyntaxError"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("@ep_plugin\nclass P: ...", "lacks the method default_config()"),
    ],
)
def test_a_broken_module_through_ask_list_and_doctor(server, source, cause):
    extension("_beside", "")
    extension("broken", TOOL.format("early") + source)
    server.script("ok")
    asked, doctor = boscli("ask", "hi"), boscli("doctor")
    assert (asked.stdout, asked.stderr.count("\n"), doctor.returncode) == ("ok\n", 1, 1)
    assert cause in asked.stderr
    assert cause in doctor.stdout
    assert [state for (name, _), state in states().items() if name in ("broken", "early")] == ["failed"]


@pytest.mark.parametrize(
    "mistake",
    [
        '[harness]\nchat_store = "JsonChatStore"',
        '[harness]\ninterceptors = ["Gaurd"]',
        '[exts.ep_chat_store.JsonlChatStore]\nstoredir = "x"',
        '[agents.main]\nmodle = "x"',
        '[agents.main]\nmodel = "openai"',
        '[runtime.actors.main]\nagent = "mian"',
    ],
)
def test_doctor_agrees_with_a_real_run(config, mistake):
    config.write_text(MODEL + mistake)
    asked, doctor = boscli("ask", "hi"), boscli("doctor")
    assert (asked.returncode, doctor.returncode, boscli("inspect").returncode) == (2, 1, 2)
    assert doctor.stdout.splitlines()[:-1] == [asked.stderr.strip().replace("Error:", "Fault:")]
    assert "ReadFile" in boscli("ext", "list").stdout


def test_doctor_lists_everything_at_once(config, monkeypatch):
    extension("slow", "import time; time.sleep(0.2)\n" + TOOL.format("slow"))
    extension("needy", "@ep_tool\ndef needy(token: Setting[str]): ...")
    extension("unused", "@ep_agent\ndef unused(): 1 / 0")
    extension("check", "@hookimpl\ndef bos_doctor_checks(agents): yield Finding(f'{len(agents)} agents. Hm.')")
    config.write_text(MODEL + '[agents.other]\nmodel = "groq/x"\n[exts.ep_tools.X]\n[exts.ep_tool.Nope]')
    report = as_json("doctor")
    expected = ["exts.ep_tools", "Nope", "needy.token", "ZeroDivisionError", "GROQ_API_KEY", "2 agents", "ms to import"]
    found = {text: [each["fault"] for each in report["findings"] if text in each["message"]] for text in expected}
    assert found == {text: [text != "ms to import"] for text in expected}
    assert (report["ok"], len(report["findings"])) == (False, len(expected))


def test_doctor_and_inspect_need_a_workspace_or_a_preset(config):
    config.unlink()
    assert all("No BOS workspace found" in boscli(command).stderr for command in ("doctor", "inspect"))
    done = boscli("doctor", "-c", "default")
    assert (done.returncode, "Note: No model" in done.stdout) == (0, True)


def test_list_shows_states_and_overrides(site):
    install(site, "one", TOOL.format("same") + TOOL.format("ReadFile"))
    install(site, "two", TOOL.format("same") + "@ep_tool(requires={'absent': 'two[x]'})\ndef needy(): ...")
    extension("quiet", "print('noise')")
    found = states()
    assert [found["same", "one 1.0"], found["same", "two 1.0"], found["needy", "two 1.0"]] == [
        "clash",
        "clash",
        "needs install",
    ]
    assert (found["ReadFile", "one 1.0"], found["quiet", "quiet.py"]) == ("active", "registers nothing")
    loser, winner = (row for row in as_json("ext", "list", "tool") if row["name"] == "ReadFile")
    assert (loser["state"], winner["overrides"]) == ("overridden", [loser["origin"]])
    assert 'boscli ext install "two[x]"' in boscli("ext", "list").stdout
    assert "needy" not in [tool["name"] for tool in as_json("inspect")["agent"]["tools"]]
    assert "Did you mean 'ep_tool'" in boscli("ext", "list", "ep_tol").stderr


def test_show_gives_a_table_that_is_ready_to_paste(config):
    source = "@ep_tool\ndef find(query: str, limit: Setting[int] = 5, tags: Setting[list[str]] = ('a',), "
    extension("find", source + "api_key: Setting[str] = 'hunter2'):\n    'Find things.'")
    config.write_text(MODEL + "[exts.ep_tool.find]\nlimit = 9")
    shown = boscli("ext", "show", "FIND").stdout
    assert "Find things." in shown
    assert "find(query: str, limit: int, tags: list[str], api_key: str)" in shown
    table = shown[shown.index("[exts.") :]
    assert tomllib.loads(table) == {"exts": {"ep_tool": {"find": {"limit": 9}}}}
    uncommented = tomllib.loads(table.replace("\n# ", "\n"))["exts"]["ep_tool"]["find"]
    assert uncommented == {"limit": 9, "tags": ["a"], "api_key": "[REDACTED]"}
    assert "Did you mean 'find'" in boscli("ext", "show", "tool", "fnd").stderr


def test_inspect_explains_an_agent_and_shows_the_prompt_that_is_sent(config, server, monkeypatch):
    extension(
        "p",
        """
        pep_mood = ExtensionPoint("pep_mood", "Moods.")
        pep_mood(name="Calm")(lambda: 1)

        @ep_plugin
        class P(HarnessPlugin, AgentPlugin):
            async def get_system_prompt_section(self, context): return f"Héllo, {context.agent_name}."
        """,
    )
    file = write(".bos/agents/main.md", "---\n_parent: base\nmax_tokens: 7000\n---\nBe brief.")
    config.write_text('[agent.defaults]\nmax_retries = 1\n[agents.base]\ntools.disabled = ["GrepSearch"]')
    monkeypatch.setenv("BOS_MODEL", "openai/m")
    report = as_json("inspect")
    agent = report["agent"]
    keys = ("max_tokens", "max_retries", "tools.disabled", "model", "max_iterations")
    assert [agent["settings"][key]["source"] for key in keys] == [
        str(file),
        f"{config} [agent.defaults]",
        f"{config} [agents.base]",
        "BOS_MODEL",
        "default",
    ]
    assert (report["points"]["pep_mood"]["extensions"], report["paths"]["workspace-data"]) == (
        ["Calm"],
        str(config.parent),
    )
    server.script("ok")
    boscli("ask", "hi")
    sent = server.requests[0].body
    assert (agent["prompt"], agent["size"]["prompt_bytes"]) == (
        sent["messages"][0]["content"],
        len(agent["prompt"]) + 1,
    )
    assert [tool["name"] for tool in agent["tools"]] == [tool["function"]["name"] for tool in sent["tools"]]
    assert agent["prompt"] in boscli("inspect").stdout


def test_secrets_are_masked_everywhere(config):
    write(".bos/.env", "ANY_NAME=s3cr3t-from-the-envfile")
    extension("leak", "import os\n@ep_agent\ndef main(): return {'system_prompt': os.environ['ANY_NAME']}")
    config.write_text(
        """
        platform.envfile = ".env"
        agents.main.plugin-bindings.X.password = "s3cr3t"
        [exts.ep_provider.openai]
        api_key = "s3cr3t"
        api_kye = "s3cr3t"
        base_url = "http://me:s3cr3t-word@localhost/v1"
        extra_headers.Authorization = "Bearer s3cr3t"
        """
    )
    for command in (["inspect"], ["inspect", "--json"], ["ext", "show", "openai"], ["ext", "show", "openai", "--json"]):
        done = boscli(*command)
        assert "[REDACTED]" in done.stdout
        assert "s3cr3t" not in done.stdout + done.stderr


def test_disable_and_enable_keep_the_rest_of_the_file(config, site):
    install(site, "acme-tools", TOOL.format("a"))
    config.write_bytes(before := b"# Mine.\r\n[platform]\r\nagent_dirs = []  # none\r\n")
    assert boscli("ext", "disable", "Acme_Tools", "readfile").returncode == 0
    assert tomllib.loads(config.read_text())["platform"]["disabled_extensions"] == ["acme-tools", "ReadFile"]
    found = states()
    assert [state for (name, _), state in found.items() if name in ("acme_tools", "a", "ReadFile")] == ["disabled"] * 2
    assert boscli("ext", "enable", "acme-tools", "ReadFile").returncode == 0
    assert config.read_bytes() == before
    assert "Did you mean 'acme-tools'" in boscli("ext", "disable", "acme-tols").stderr
    assert "is not disabled" in boscli("ext", "enable", "acme-tools").stderr


@pytest.mark.parametrize("source", ["import os; os._exit(0)", "import os; os.abort()", "import time; time.sleep(999)"])
def test_help_and_disable_work_whatever_an_import_does(config, site, server, source):
    install(site, "hostile", source)
    write(site / "hostile-1.0.dist-info/entry_points.txt", "[bos.exts]\nh = hostile\n[boscli.commands]\nh = hostile:h")
    assert "From hostile 1.0" in boscli("--help").stdout
    if "sleep" not in source:
        assert "ended the process" in boscli("ext", "list").stderr
        assert boscli("doctor").returncode == 1
    assert boscli("ext", "disable", "--global", "hostile", timeout=20).returncode == 0
    assert "hostile" in Path(os.environ["BOS_GLOBAL_CONFIG"], "bos.toml").read_text()
    server.script("ok")
    assert boscli("ask", "hi").stdout == "ok\n"


COMMANDS = """
    import click
    open("imported", "w").close()

    @click.group()
    def tools(): ...

    @tools.command()
    @click.option("--loudly", is_flag=True)
    def greet(loudly): print("HELLO" if loudly else "hello")
"""


def complete(line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_BOSCLI_COMPLETE": "bash_complete"}
    return [each.partition(",")[2] for each in boscli(env={**os.environ, **words}).stdout.split()]


def test_a_packages_command_is_loaded_on_use_and_completes(site):
    install(site, "acme", COMMANDS)
    entry_points = site / "acme-1.0.dist-info/entry_points.txt"
    entry_points.write_text("[boscli.commands]\nacme = acme:tools")
    assert "acme" in boscli("--help").stdout
    assert complete("boscli a") == ["ask", "acme", "arena"]
    assert not Path("imported").exists()
    assert boscli("acme", "greet", "--loudly").stdout == "HELLO\n"
    assert complete("boscli acme greet --l") == ["--loudly"]
    assert "_BOSCLI_COMPLETE" in boscli("completion", "zsh").stdout

    entry_points.write_text("[boscli.commands]\nask = acme:tools\nbad = acme:missing\nplain = acme:click")
    done = boscli("bad")
    assert (done.returncode, "did not load" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert [each["message"].split("'")[1] for each in as_json("doctor")["findings"]] == ["ask", "bad", "plain"]


def test_arguments_complete_from_the_index():
    extension("mine", TOOL.format("weather"))
    boscli("ext", "list")
    assert complete("boscli ext show weat") == ["weather"]
    assert complete("boscli ext disable mine.") == ["mine.py"]
    assert complete("boscli ext new too") == ["tool"]
    assert complete("boscli ask -c te") == ["team"]
    assert complete("boscli ask -c team --agent rev") == ["reviewer"]


def test_doctor_finds_what_an_author_forgot(site):
    def messages():
        return " ".join(finding["message"] for finding in as_json("doctor")["findings"])

    extension("plain", "def weather(): ...")
    extension("hook", TOOL.format("x") + "def bos_turn_event(event): ...")
    project = '[project]\nname = "acme"\n[project.entry-points."bos.exts"]\nacme = "acme"\n'
    write("pyproject.toml", project)
    assert all(text in messages() for text in ("plain.py registers nothing", "@hookimpl", "acme is not installed"))
    installed = install(site, "acme", TOOL.format("a"))
    write("src/acme/__init__.py", "# edited")
    assert "old code runs" in messages()
    for folder in installed, Path("src/acme"):
        write(folder / "__init__.py", "from bos.core import *\n" + TOOL.format("a"))
        write(folder / "tide.py", TOOL.format("tide"))
    assert "tide.py is never imported" in messages()
    write("pyproject.toml", project + 'tide = "acme.tide"')
    assert "entry points of acme have changed" in messages()
    write(site / "acme-1.0.dist-info/entry_points.txt", "[bos.ext]\nacme = acme\n[bos.exts]\nx = acme.tied")
    assert all(text in messages() for text in ("Did you mean 'bos.exts'", "Correct the package's entry point"))
