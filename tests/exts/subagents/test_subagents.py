import asyncio

import pytest

from bos.core import SUBCHAT, AbortTurn, ConfigError, LLMResponse, ProviderError, ToolContext, ToolError, ep_provider
from bos.sdk import BosApp, Workspace
from bos.testing import IsolatedApp, calls
from support.model_server import says

PLUGIN, BOS = "bos.exts.subagents.plugin", "bos.exts.agents.general"


def team(options=None, helper=None, **binding):
    main = {"plugin-bindings": {"SubagentPlugin": {"enabled": ["helper"], **binding}}}
    return {"options": options or {}, "agents": {"main": main, "helper": {"description": "Helps.", **(helper or {})}}}


def asks(*roles, task="Go."):
    return calls(*[("AskSubagent", {"role": role, "task": task}) for role in roles])


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def wipe() -> str:
    return "wiped"


def test_a_child_gets_the_task_alone_and_its_answer_events_and_cost_come_back(bos_app):
    answer = LLMResponse("Found.", usage={"total_tokens": 7})
    replies = [asks("helper", task=r"Fill {role} {0} \1"), answer, "Done."]
    app = bos_app(PLUGIN, config=team(task_template="{role}: {task} as {json}"), replies=replies)
    assert app.ask("Hi").usage["total_tokens"] == 7
    assert app.script.requests[1]["messages"] == [{"role": "user", "content": r"helper: Fill {role} {0} \1 as {json}"}]
    assert app.script.results == ["Found."]
    assert "- helper: Helps." in app.script.system_prompt
    assert next(each.event for each in app.events if each.type == "subagent").chat_id.startswith(f"test{SUBCHAT}")


@pytest.mark.parametrize("config", [{}, team(disabled=["HELP*"])])
def test_without_roles_there_is_no_tool_or_section(bos_app, config):
    app = bos_app(PLUGIN, config=config, replies=["Hi."])
    app.ask("Hi")
    assert (app.script.tool_names, app.script.system_prompt) == ([], "")


def test_there_is_no_section_without_the_tool(bos_app):
    config = team()
    config["agents"]["main"]["tools"] = {"disabled": ["AskSubagent"]}
    app = bos_app(PLUGIN, config=config, replies=["Hi."])
    app.ask("Hi")
    assert app.script.system_prompt == ""


@pytest.mark.parametrize(
    ("role", "task", "message"), [("main", "Go.", "no role"), ("helpr", "Go.", "'helper'"), ("helper", " ", "empty")]
)
def test_bad_calls(bos_app, role, task, message):
    with pytest.raises(ToolError, match=message):
        bos_app(PLUGIN, config=team()).call_tool("AskSubagent", {"role": role, "task": task})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (team(enable=[]), "enabled"),
        (team(enabled="helper"), "list of strings"),
        (team(task_template="Do it."), "leaves out the task"),
        (team({"agent_max_depth": -1}), "agent_max_depth"),
    ],
)
def test_bad_settings(bos_app, config, message):
    with pytest.raises(ConfigError, match=message):
        bos_app(PLUGIN, config=config).ask("Hi")


def test_a_misspelt_role_gets_a_warning(bos_app):
    app = bos_app(PLUGIN, config=team(enabled=["helpr"]), replies=["Hi."])
    app.ask("Hi")
    assert "Did you mean 'helper'?" in app.registry.warnings[0]
    app.registry.findings.clear()


def test_roles_beyond_the_limit_are_unlisted_but_work(bos_app):
    app = bos_app(PLUGIN, config=team(enabled="*"), env={"BOS_CAPABILITY_LIMIT": "1"}, replies=["Me."])
    assert app.call_tool("AskSubagent", {"role": "main", "task": "Go."}) == "Me."
    assert app.script.system_prompt.endswith("- helper: Helps.\n(1 more are not listed.)")


def test_a_failure_fails_one_call(bos_app):
    app = bos_app(PLUGIN, config=team(), replies=[asks("helper", "helper"), ProviderError("down"), "Fine.", "Done."])
    assert app.ask("Hi").output == "Done."
    assert sorted("helper failed" in result for result in app.script.results) == [False, True]


def test_an_abort_stops_the_parent(bos_app):
    def stop() -> None:
        raise AbortTurn("Enough.")

    with pytest.raises(AbortTurn, match="Enough"):
        bos_app(PLUGIN, stop, config=team(), replies=[asks("helper"), calls(("stop", {}))]).ask("Hi")


@pytest.mark.parametrize("replies", [[calls(("wipe", {})), "Half"], [LLMResponse("Half", finish_reason="length")]])
def test_a_child_cut_short_says_so(bos_app, replies):
    app = bos_app(PLUGIN, wipe, config=team(helper={"max_iterations": 1}), replies=replies)
    assert app.call_tool("AskSubagent", {"role": "helper", "task": "Go."}).endswith("incomplete.]\nHalf")


async def test_cancelling_reaches_running_and_waiting_children():
    started, cancelled = asyncio.Semaphore(0), []

    async def hang():
        started.release()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    replies = [asks(*["helper"] * 3), hang, hang, "Next."]
    async with IsolatedApp(PLUGIN, config=team({"agent_max_threads": 2}), replies=replies) as app:
        turn = asyncio.create_task(app.aask("Hi"))
        await started.acquire()
        await started.acquire()
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        assert len(cancelled) == 2
        assert (await app.aask("Again")).output == "Next."


@pytest.mark.parametrize(("threads", "depth", "peak", "leaves"), [(1, 3, 1, 27), (2, 1, 2, 3), (0, 0, 4, 9)])
async def test_nested_delegation_keeps_to_both_limits(threads, depth, peak, leaves):
    running, seen, full = [], [], asyncio.Event()

    @ep_provider(name="tree")
    async def tree(messages, model, tools=None):
        if messages[-1]["role"] == "tool":
            return LLMResponse("Done.")
        if tools:
            return asks("main", "main", "main")
        running.append(None)
        seen.append(len(running))
        if len(running) == peak:
            full.set()
        await full.wait()
        for _ in range(50):
            await asyncio.sleep(0)
        running.pop()
        return LLMResponse("Leaf.")

    config = team({"agent_max_threads": threads, "agent_max_depth": depth}, enabled=["main"])
    async with IsolatedApp(PLUGIN, tree, config=config) as app, asyncio.timeout(30):
        await app.aask("Hi", model="tree/x")
    assert (max(seen), len(seen)) == (peak, leaves)


def test_a_call_beyond_the_depth_is_refused(bos_app):
    config = team({"agent_max_depth": 1}, enabled=["main"])
    app = bos_app(PLUGIN, config=config, replies=[asks("main"), asks("main"), "No.", "Done."])
    app.ask("Hi")
    assert "agent_max_depth" in app.script.requests[2]["messages"][-1]["content"]


def test_children_share_the_chats_approvals(bos_app):
    async def risky(context: ToolContext) -> str:
        await context.require_approval("It is risky")
        return "ran"

    async def approve(request):
        asked.append(request.turn.agent_name)
        return "chat"

    asked, use = [], calls(("risky", {}))
    app = bos_app(PLUGIN, risky, config=team(), approve=approve, replies=[asks("helper"), use, "Ok.", use, "Done."])
    app.ask("Hi")
    assert (asked, app.script.results) == (["helper"], ["Ok.", "ran"])


@pytest.mark.parametrize("restriction", [{"tools": {"disabled": ["wipe", "Tasks"]}}, {"tools": {"enabled": ["Ask*"]}}])
def test_an_heir_of_bos_does_not_regain_tools_by_delegating(bos_app, restriction):
    lead = {"plugin-bindings": {"SubagentPlugin": {"enabled": ["BOS"]}}}
    config = {"agents": {"main": {"_parent": "BOS", **restriction}, "lead": lead}}
    replies = [asks("lead"), asks("BOS"), calls(("wipe", {})), "No.", "No.", "No."]
    app = bos_app(PLUGIN, BOS, "bos.exts.tasks.plugin", wipe, config=config, replies=replies)
    app.ask("Hi")
    assert [offered(request) for request in app.script.requests[:3]] == [["AskSubagent"], ["AskSubagent"], []]
    assert "there is no tool 'wipe'" in app.script.requests[3]["messages"][-1]["content"]


@pytest.mark.parametrize(("enabled", "tools"), [(["*"], ["AskSubagent"]), (["BOS"], ["AskSubagent", "Tasks"])])
def test_a_role_keeps_its_tools_only_if_it_is_named(bos_app, enabled, tools):
    main = {"_parent": "BOS", "plugins": {"disabled": ["TaskPlugin"]}}
    config = {"agents": {"main": {**main, "plugin-bindings": {"SubagentPlugin": {"enabled": enabled}}}}}
    app = bos_app(PLUGIN, BOS, "bos.exts.tasks.plugin", config=config, replies=[asks("BOS"), "Ok.", "Done."])
    app.ask("Hi")
    assert offered(app.script.requests[1]) == tools


async def test_the_team_preset_delegates(server):
    server.script(says(calls=[("AskSubagent", {"role": "reviewer", "task": "Check."})]), "Sound.", "Done.")
    async with BosApp(Workspace.from_preset("team")) as app:
        await app.agent().run("chat", "Hi", llm_args={"model": "openai/mock"})
    assert "AskSubagent" not in offered(server.requests[1].body)
    assert server.requests[2].body["messages"][-1]["content"] == "Sound."
