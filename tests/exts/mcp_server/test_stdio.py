import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from mcp import MCPError

from support.commands import BOSCLI, boscli, write
from support.mcp_serving import CONFIG, configure, connected, logged, stderr_file, text_of
from support.model_server import says

PLUGIN = """
import asyncio, atexit, os, sys
from bos.core import ToolContext, ep_tool, ep_turn_interceptor
from bos.exts.mcp_server.contract import pep_mcp_tool

print("at import")
atexit.register(print, "at exit")

@ep_tool
def Noisy(count: int) -> int:
    print("in a call")
    os.system("echo from a child; cat")
    return count + 1

@ep_tool
def Exits() -> None:
    sys.exit(3)

@ep_tool(requires_approval=True)
def Risky() -> str:
    return os.environ["SOME_API_KEY"]

@ep_tool
async def Hangs(context: ToolContext) -> None:
    context.progress("waiting")
    await asyncio.Event().wait()

@pep_mcp_tool
def acme_rows() -> list[int]:
    return list(range(20_000))

@ep_turn_interceptor(name="No13")
def no_13(stage, context):
    if stage == "before_tool" and context.tool_call.arguments.get("count") == 13:
        context.deny("unlucky")
"""


async def test_the_defaults_need_no_config_and_are_confined(tmp_path):
    for name in ("outside.txt", "project/.env", "project/sub/.bos/chats/x.jsonl", "project/sub/a.py"):
        write(name, "needle\n")
    os.symlink(tmp_path / "outside.txt", "project/link")
    os.symlink(tmp_path, "project/up")
    async with connected("--directory", "project", mode="legacy") as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["view", "glob", "grep", "ls"]
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert await text_of(client, "view", path="sub/a.py") == "needle\n"
        assert await text_of(client, "grep", pattern="needle") == "sub/a.py:1:needle"
        assert await text_of(client, "glob", pattern="**/*") == "sub/a.py"
        assert await text_of(client, "ls", path="sub") == "sub/a.py"
        for path in ("../outside.txt", "link", "up/outside.txt", str(tmp_path / "missing")):
            assert "outside allowed_roots" in await text_of(client, "view", path=path, fails=True)
        for tool in ("glob", "grep"):
            assert "outside allowed_roots" in await text_of(client, tool, pattern="*", path="up", fails=True)
        assert "outside allowed_roots" in await text_of(client, "glob", pattern="../*", fails=True)
        for path in (".env", "sub/.bos/chats/x.jsonl"):
            assert "not served" in await text_of(client, "view", path=path, fails=True)
        assert "with glob" in await text_of(client, "view", path="sub", fails=True)
        assert "not a valid path" in await text_of(client, "view", path="a\0", fails=True)
        assert "schema" in await text_of(client, "view", path=1, fails=True)
        with pytest.raises(MCPError, match="no tool 'Bash'"):
            await client.call_tool("Bash", {})

        assert [each.name for each in (await client.list_prompts()).prompts] == ["summarize_session", "task"]
        assert (await client.get_prompt("task", {"question": "Why?"})).messages[0].content.text.endswith("Why?")
        with pytest.raises(MCPError, match="no prompt"):
            await client.get_prompt("nope")


async def test_any_tool_is_served_with_a_turns_guards(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-long-and-secret-value")
    write(".bos/extensions/plugin.py", PLUGIN)
    write("a.txt", "one\n")
    configure(
        ["Noisy", "Exits", "Risky", "Hangs", "acme_rows", "ReadFile", "EditFile", "Tasks"],
        '[permissions]\nallowed_tools = ["Risky", "EditFile"]\n[harness]\ninterceptors = ["No13"]',
    )
    async with connected("-c", CONFIG) as client:
        assert client.protocol_version == "2026-07-28"
        assert await text_of(client, "Noisy", count=1) == "2"
        assert "unlucky" in await text_of(client, "Noisy", count=13, fails=True)
        await text_of(client, "Exits", fails=True)
        assert "secret-value" not in await text_of(client, "Risky")
        assert len(json.loads(await text_of(client, "acme_rows"))) == 20_000
        assert "nobody to ask" in await text_of(client, "ReadFile", path=CONFIG, fails=True)
        await text_of(client, "ReadFile", path="a.txt")
        await text_of(client, "EditFile", path="a.txt", old_string="one", new_string="two")
        assert Path("a.txt").read_text() == "two\n"
        await text_of(client, "Tasks", tasks=[{"text": "Go", "status": "done"}])
        assert "Go" in await text_of(client, "Tasks")
    assert all(line in stderr_file().read_text() for line in ("at import", "in a call", "from a child", "at exit"))
    outcomes = [entry["outcome"] for entry in logged()]
    assert outcomes[:5] == [
        "listening",
        "tool_call_started",
        "tool_call_completed",
        "tool_call_started",
        "tool_call_failed",
    ]
    assert outcomes[-2:] == ["shutdown_started", "shutdown_complete"]


async def test_runs_report_progress_can_be_cancelled_and_are_listed_as_the_cli_does(server, monkeypatch):
    monkeypatch.setenv("BOS_MODEL", "openai/test")
    write(".bos/extensions/plugin.py", PLUGIN)
    listings = ["bos_list_agent_kinds", "bos_list_agent_runs", "bos_list_sessions", "bos_list_messages"]
    configure(
        ["bos_run", "bos_send_message", "bos_list_todos", "bos_config_get", *listings],
        "[permissions]\nallowed_tools = []\n[agents.main]\n",
    )
    tasks = [{"text": "Go", "status": "done"}]
    server.script(says(calls=[("Tasks", {"tasks": tasks})]), "Done.", "Again.", says(calls=[("Hangs", {})]))
    messages, is_hanging = [], asyncio.Event()

    async def on_progress(progress, total, message):
        messages.append(message)
        if "Hangs" in message:
            is_hanging.set()

    async with connected("-c", CONFIG) as client:

        async def data(tool, **arguments):
            return json.loads(await text_of(client, tool, **arguments))

        result = await client.call_tool("bos_run", {"prompt": "Go"}, progress_callback=on_progress)
        answer = json.loads(result.content[0].text)
        chat = answer["chat_id"]
        assert (answer["output"], messages[-1]) == ("Done.", "main calls Tasks")
        assert (await data("bos_send_message", session_id=chat, text="More"))["output"] == "Again."
        assert "no chat" in await text_of(client, "bos_send_message", session_id="nope", text="More", fails=True)

        hanging = asyncio.create_task(client.call_tool("bos_run", {"prompt": "Go"}, progress_callback=on_progress))
        async with asyncio.timeout(10):
            await is_hanging.wait()
            hanging.cancel()
            while not (await data("bos_list_agent_runs", status="cancelled", surface="mcp"))["total"]:
                await asyncio.sleep(0.02)

        assert (await data("bos_list_todos", session_id=chat))["tasks"] == tasks
        assert "main" in [kind["name"] for kind in (await data("bos_list_agent_kinds"))["agent_kinds"]]
        for served, command in [
            (await data("bos_list_sessions"), ["chats", "list"]),
            (await data("bos_list_messages", session_id=chat), ["chats", "show", chat]),
            (await data("bos_config_get", key="permissions"), ["config", "get", "permissions"]),
        ]:
            assert served == json.loads(
                boscli("-c", CONFIG, *command, "--json").stdout.replace("at import", "").replace("at exit", "")
            )


def test_a_signal_ends_it_and_stdout_holds_only_the_protocol():
    write(".bos/extensions/plugin.py", PLUGIN)
    configure(["Noisy"])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([BOSCLI, "serve-mcp", "-c", CONFIG], text=True, **pipes) as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["id"] == 1
        process.terminate()
        assert process.wait(10) == 128 + signal.SIGTERM
        assert process.stdout.read() == ""
        assert "Traceback" not in process.stderr.read()


async def test_a_chats_tasks_budget_and_health(server, monkeypatch):
    monkeypatch.setenv("BOS_MODEL", "openai/test")
    operations = ["bos_add_todo", "bos_update_todo", "bos_delete_todo", "bos_get_session_budget"]
    more = "[permissions]\nallowed_tools = ['bos_*']\n[options.session_budget]\nmax_input_tokens = 900\n"
    configure([*operations, "bos_session_diagnose"], more)
    server.script(says(calls=[("Missing", {})]), "Done.", says(calls=[("Tasks", {})]), "Seen.")
    boscli("-c", CONFIG, "ask", "--chat", "c", "Go")
    async with connected("-c", CONFIG) as client:

        async def data(tool, **arguments):
            return json.loads(await text_of(client, tool, session_id="c", **arguments))

        for text in "One", "Two\nlines":
            await data("bos_add_todo", text=text)
        await data("bos_update_todo", number=2, status="done")
        assert (await data("bos_delete_todo", number=1))["tasks"] == [{"text": "Two lines", "status": "done"}]
        assert "no task 0" in await text_of(client, "bos_delete_todo", session_id="c", number=0, fails=True)
        assert "no chat" in await text_of(client, "bos_add_todo", session_id="x", text="a", fails=True)
        budget, health = await data("bos_get_session_budget"), await data("bos_session_diagnose")
    assert (budget["usage"]["prompt_tokens"], budget["limits"]) == (20, {"max_input_tokens": 900})
    assert (health["turns"], health["failed_calls"], health["answered"]) == (1, 1, True)
    boscli("-c", CONFIG, "ask", "--chat", "c", "And now?")
    assert server.requests[-1].body["messages"][-1]["content"].endswith("- [done] Two lines")


async def test_state_beside_a_config_file_is_not_served():
    for name in "team.toml", "messages/c.jsonl", "gateway.key", "notes.txt":
        write(name, "# word")
    async with connected("-c", "team.toml") as client:
        assert await text_of(client, "grep", pattern="word") == "notes.txt:1:# word"


async def test_the_config_is_changed_only_to_a_valid_one_and_over_mcp_only_in_harmless_keys():
    configure(["bos_config_set", "bos_config_unset"], "# Mine.\n[permissions]\nallowed_tools = ['bos_*']\n")
    async with connected("-c", CONFIG) as client:
        await text_of(client, "bos_config_set", key="agent.defaults.max_tokens", value=5000)
        before = Path(CONFIG).read_text()
        assert "max_tokens" in await text_of(
            client, "bos_config_set", key="agent.defaults.max_tokens", value="x", fails=True
        )
        assert "cannot" in await text_of(
            client, "bos_config_set", key="permissions.skip_requests", value=True, fails=True
        )
        assert (Path(CONFIG).read_text(), "max_tokens = 5000" in before) == (before, True)
        await text_of(client, "bos_config_unset", key="agent.defaults.max_tokens")
    boscli("-c", CONFIG, "config", "set", "agent.defaults.model", "openai/m")
    boscli("-c", CONFIG, "config", "set", "agent.defaults.max_iterations", "7")
    values = json.loads(boscli("-c", CONFIG, "config", "get", "agent", "--json").stdout)["value"]
    assert values == {"defaults": {"model": "openai/m", "max_iterations": 7}}
    assert "# Mine." in Path(CONFIG).read_text()
