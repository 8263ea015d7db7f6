import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bos.core import ConfigError, ToolError
from bos.exts.mcp_client.catalog import local_name

OFFICIAL = str(Path(__file__).with_name("sdk_server.py"))


@pytest.fixture(params=["stdio", "http"])
def official(request):
    if request.param == "stdio":
        yield {"command": sys.executable, "args": [OFFICIAL]}
        return
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen([sys.executable, OFFICIAL, str(listener.fileno())], pass_fds=[listener.fileno()]) as process,
    ):
        yield {"type": "http", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
        process.kill()


def test_the_official_server(app_with, official):
    app = app_with(official, approve=True)
    assert app.call_tool("mcp__s__add", {"a": 2, "b": 3}) == "5"
    assert "halfway" in str([event for event in app.events if event.type == "tool_output"])
    assert len(app.call_tool("mcp__s__big")) == 5_000_000
    assert len(app.script.results[-1]) < 100_000
    with pytest.raises(ToolError, match="fail"):
        app.call_tool("mcp__s__fail")
    assert "note://today" in app.call_tool("mcp__s__resources")
    assert app.call_tool("mcp__s__resources", {"uri": "note://today"}) == "Buy milk."
    with pytest.raises(ToolError, match=r"MCP server 's'.*note://never"):
        app.call_tool("mcp__s__resources", {"uri": "note://never"})
    assert "who" in app.call_tool("mcp__s__prompts")
    assert app.call_tool("mcp__s__prompts", {"name": "greet", "arguments": {"who": "Ada"}}) == "user: Greet Ada."


def test_only_read_only_tools_run_unasked(app_with, rough):
    app = app_with(rough)
    assert app.call_tool("mcp__s__fickle") == "ran fickle"
    with pytest.raises(ToolError, match="approval"):
        app.call_tool("mcp__s__write")


def test_a_cached_read_only_mark_is_checked_again(app_with, rough):
    app = app_with(rough)
    with pytest.raises(ToolError):
        app.call_tool("mcp__s__die")
    Path("changed").touch()
    with pytest.raises(ToolError, match="no longer marked read-only"):
        app.call_tool("mcp__s__fickle")


def test_an_agents_lists_apply(app_with, rough, warnings_of):
    app = app_with(rough, {"agents": {"main": {"tools": {"enabled": ["mcp__s__p*"], "disabled": ["*pid"]}}}})
    assert not warnings_of(app)
    assert app.script.tool_names == ["mcp__s__paged"]


def test_many_tools_do_not_displace_the_built_in_ones(bos_app, rough, warnings_of):
    app = bos_app("bos.exts", config={"mcp": dict.fromkeys("abcd", rough)})
    assert not warnings_of(app)
    assert {"ReadFile", "SearchTools"} <= set(app.script.tool_names)


def test_odd_names_schemas_and_pages(app_with, rough, warnings_of):
    Path("flawed").touch()
    app = app_with(rough)
    said = warnings_of(app)
    assert "'bad' is left out" in said
    assert "'slow' is left out" in said
    assert "'worse' is left out" in said
    for name in ("a.b", "a_b", "größe", "x" * 80):
        assert app.call_tool(local_name("s", name)) == f"ran {name}"
    assert app.call_tool("mcp__s__paged", {"context": [1]}) == "ran paged"
    tools = app.run(app.agent().prepare())[1].tools
    assert tools["mcp__s__paged"].parameters["properties"]["context"] == {"type": "array", "items": {}}
    assert len(app.call_tool("mcp__s__big")) == 5_000_000
    assert len(app.script.results[-1]) < 100_000


def test_a_child_gets_only_its_variables_and_results_are_redacted(app_with, rough):
    env = {"OTHER": "private", "SOURCE": "a1B2c3D4e5F6g7"}
    app = app_with({**rough, "env": {"API_KEY": "${SOURCE}", "PRICE": "$$5"}}, env=env)
    seen = json.loads(app.call_tool("mcp__s__env"))
    assert (seen["API_KEY"], seen["PRICE"]) == ("[REDACTED]", "$5")
    assert "PATH" in seen
    assert not {"OTHER", "SOURCE", "BOS_MODEL"} & seen.keys()


def test_a_death_fails_the_call_which_is_not_replayed(app_with, rough):
    app = app_with(rough)
    with pytest.raises(ToolError, match=r"may or may not have run.*out of luck"):
        app.call_tool("mcp__s__die")
    assert app.call_tool("mcp__s__a_b") == "ran a_b"
    assert Path("deaths").read_text() == "x"


def test_a_death_while_idle_costs_no_call(app_with, rough):
    app = app_with(rough)
    os.kill(first := int(app.call_tool("mcp__s__pid")), signal.SIGKILL)
    app.run(asyncio.sleep(0.2))
    assert int(app.call_tool("mcp__s__pid")) != first


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"command": "no-such-program"}, "there is no program 'no-such-program'"),
        ({"command": "sh", "args": ["-c", "echo no licence >&2"]}, "no licence"),
        ({"command": "sh", "args": ["-c", "cat >/dev/null"], "startup_timeout": 0.2}, "did not start within 0.2 s"),
        ({"command": "sh", "env": {"A": "$UNSET_ONE"}}, "the variable UNSET_ONE is not set"),
    ],
)
def test_a_server_that_never_starts_is_a_warning(app_with, warnings_of, table, expected):
    assert expected in warnings_of(app_with(table))


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, "needs `command`"),
        ({"comand": "x"}, "command"),
        ({"type": "sse", "url": "http://localhost"}, "'stdio' or 'http'"),
        ({"command": "x", "auth": "oauth"}, "does not apply"),
        ({"type": "http", "url": "localhost"}, "should be http"),
        ({"type": "http", "url": "http://localhost", "auth_client_id": "x"}, 'needs auth = "oauth"'),
    ],
)
def test_a_bad_table_is_refused(app_with, table, expected):
    with pytest.raises(ConfigError, match=f"mcp.s.*{expected}"):
        app_with(table)
