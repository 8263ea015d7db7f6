import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from bos.exts.mcp_server.snippet import snippet
from bos.sdk import BosApp
from support.commands import boscli
from support.mcp_serving import CONFIG, configure, logged

GUARD = 'http = { identity_header = "X-User", trusted_proxies = ["127.0.0.1"] }'


@pytest.mark.parametrize(
    ("exposed", "more", "expected"),
    [
        (
            ["veiw", "bos_run", "Bash"],
            'allowed_roots = ["nowhere"]',
            ["Did you mean 'view'", "non-interactive policy", "needs a model", '["Bash"]', "nowhere is not a folder"],
        ),
        (["view"], '[options]\ndisabled_tools = ["view"]', ["options.disabled_tools"]),
        (["view"], "enabled = false", ["enabled: is false"]),
        (["view"], 'transport = "http"', ["http.identity_header", "http.trusted_proxies"]),
        (["view"], f'transport = "http"\nbind = "8765"\n{GUARD}', ["like 127.0.0.1:8765"]),
    ],
)
def test_what_cannot_work_stops_the_start(exposed, more, expected):
    configure(exposed, more)
    done = boscli("serve-mcp", "-c", CONFIG)
    assert (done.returncode, done.stdout) == (2, "")
    assert all(each in done.stderr for each in expected), done.stderr
    assert [entry["outcome"] for entry in logged()] == ["startup_rejected"]


def test_the_merged_settings_are_shown():
    configure(["view"], GUARD)
    shown = json.loads(boscli("config", "show-mcp-server", "--json", "-c", CONFIG).stdout)
    assert (shown["guard"], shown["allowed_roots"], shown["transport"]) == ("proxy_guard", [os.getcwd()], "stdio")


async def test_the_slash_command_shows_them_too():
    said = []
    async with BosApp() as app:
        await app.registry.invoke("pep_tui_command", "serve-mcp", tui=SimpleNamespace(say=said.append), argument="")
    assert "exposed_tools: view, glob, grep, ls" in said[0]


@pytest.mark.parametrize(
    ("editor", "key"), [("zed", "context_servers"), ("vscode", "servers"), ("cursor", "mcpServers")]
)
def test_snippets(editor, key):
    entry = json.loads(CliRunner().invoke(snippet, [editor]).stdout)[key]["bos"]
    assert os.access(entry["command"], os.X_OK)
    assert entry["args"] == ["serve-mcp", "--directory", os.getcwd()]


def test_a_snippet_keeps_the_chosen_config():
    Path("served.toml").touch()
    done = CliRunner().invoke(snippet, ["cursor", "-c", "served.toml", "--set", "agent.defaults.model=a/b"])
    chosen = ["-c", os.path.abspath("served.toml"), "--set", "agent.defaults.model=a/b"]
    assert json.loads(done.stdout)["mcpServers"]["bos"]["args"][3:] == chosen
    assert "typo.toml" in str(CliRunner().invoke(snippet, ["cursor", "-c", "typo.toml"]).exception)


def test_a_warm_ask_imports_none_of_it(server):
    server.script("One.", "Two.")
    code = "import sys, atexit, bos.cli; atexit.register(lambda: print(*sys.modules)); bos.cli.main()"
    for _ in range(2):
        command = [sys.executable, "-c", code, "ask", "--model", "openai/test", "Hello"]
        modules = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout.split()
    assert not [name for name in modules if "mcp_server" in name or name.endswith(".served")]
