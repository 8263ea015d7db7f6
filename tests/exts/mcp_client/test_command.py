import json
import re
from pathlib import Path

from support.commands import boscli, write

CONFIG = '# Mine.\n[agents.main]\nmodel = "openai/test"\n'


def mcp(*arguments):
    return boscli("-c", "bos.toml", "mcp", *arguments)


def test_add_test_list_and_remove(rough):
    file = write("bos.toml", CONFIG)
    assert mcp("add", "s", "-e", "A=1", "--", rough["command"], *rough["args"]).returncode == 0
    assert mcp("add", "gone", "no-such-program").returncode == 0
    assert "already" in mcp("add", "s", "other").stderr
    tested = mcp("test")
    assert (tested.returncode, tested.stderr) == (1, "")
    assert "mcp__s__write (asks first)" in tested.stdout
    assert [row["tools"] for row in json.loads(mcp("list", "--json").stdout)] == [11, None]
    doctor = boscli("-c", "bos.toml", "doctor")
    assert doctor.returncode
    assert (doctor.stdout + doctor.stderr).count("there is no program 'no-such-program'") == 1
    assert mcp("remove", "s").returncode == mcp("remove", "gone").returncode == 0
    assert file.read_text().strip() == CONFIG.strip()


def test_a_server_that_no_file_has_cannot_be_removed(monkeypatch):
    write("bos.toml", CONFIG)
    monkeypatch.setenv("BOS__MCP__S__COMMAND", "cat")
    removed = mcp("remove", "s")
    assert removed.returncode
    assert "is in no file" in removed.stderr


def test_the_serving_sides_snippet_is_mounted():
    assert "zed" in boscli("mcp", "snippet", "--help").stdout


def test_a_warm_ask_starts_and_imports_nothing(rough, server, monkeypatch):
    def imported(config):
        write("bos.toml", config)
        for _ in range(2):
            server.script("Hi.")
            asked = boscli("-c", "bos.toml", "ask", "Hello")
            assert asked.stdout == "Hi.\n"
        return re.findall(r"\| +([\w.]+)$", asked.stderr, re.MULTILINE)

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert not [name for name in imported(CONFIG) if "mcp_client" in name]
    table = f"[mcp.s]\nargs = {json.dumps(rough['args'])}\ncommand = {json.dumps(rough['command'])}\n"
    assert not {"mcp", "pydantic"} & set(imported(CONFIG + table))
    assert Path("starts").read_text() == "x"
