import asyncio
import enum
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

from bos.core import AbortTurn, ExtensionError, LLMResponse, Setting, ToolCallRequest, ToolContext, ToolError, ep_tool
from support.apps import calls, extension, scripted, stored


async def result_of(tool, arguments, **options):
    function = tool[0] if isinstance(tool, tuple) else tool
    async with scripted(calls((function.__name__, arguments)), "done", tools=[tool], **options) as app:
        await app.agent().run("c", "go")
    return app.script.results[-1]


def edit(path: str, replace_all: bool = False, count: int = 1) -> str:
    return f"{path} {replace_all!r} {count!r}"


async def test_the_schema_comes_from_hints_and_the_docstring():
    def search(
        query: str,
        context: ToolContext,
        limit: Annotated[int, "How many."] = 5,
        order: Literal["new", "old"] = "new",
        token: Setting[str] = "",
    ) -> str:
        """Find things.

        Args:
            query: What to look for.
        """

    async with scripted("ok", tools=[search], config={"platform": {"extensions": []}}) as app:
        await app.agent().run("c", "go")
    assert app.script.requests[0]["tools"][0]["function"] == {
        "name": "search",
        "description": "Find things.",
        "parameters": {
            "type": "object",
            "required": ["query"],
            "properties": {
                "query": {"type": "string", "description": "What to look for."},
                "limit": {"type": "integer", "description": "How many.", "default": 5},
                "order": {"type": "string", "enum": ["new", "old"], "default": "new"},
            },
        },
    }


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"path": "a"}, "a False 1"),
        ('{"path": "a", "count": 2.0}', "a False 2"),
        ({"path": "a", "replace_all": None}, "a False 1"),
        ({"path": "a", "replace_all": "false"}, 'replace_all: "false" is not of type "boolean"'),
        ({"path": "a", "replaceall": True}, "Did you mean 'replace_all'?"),
        ("", '"path" is a required property'),
        ('{"path": ', "not valid JSON"),
        ('{"path": "a", "count": NaN}', "not valid JSON"),
        ("[1]", "must be an object"),
        ('{"a":' * 300 + "1" + "}" * 300, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_arguments_are_checked_before_the_call(arguments, expected):
    assert expected in await result_of(edit, arguments)
    assert stored()[1]["llm_message"]["tool_calls"][0]["function"]["arguments"].startswith("{")


class Colour(enum.Enum):
    RED = "red"


class Point(pydantic.BaseModel):
    x: int


@dataclass
class Box:
    where: Path


async def test_rich_hints_get_real_objects():
    def draw(colour: Colour, points: list[Point], file: Path) -> Box:
        return Box(file / colour.name / str(points[0].x))

    assert await result_of(draw, {"colour": "red", "points": [{"x": 1}], "file": "f"}) == '{"where": "f/RED/1"}'


@pytest.mark.parametrize(
    ("serializer", "value", "expected"),
    [("auto", {"é": None}, '{"é": null}'), ("auto", "a", "a"), ("json", "a", '"a"'), ("str", [None], "[None]")],
)
async def test_result_serializers(serializer, value, expected):
    def give():
        return value

    assert await result_of((give, {"result_serializer": serializer}), {}) == expected


async def test_fields_as_defaults_and_names_that_bos_uses_elsewhere():
    def restart(services: list[str] = pydantic.Field(), n: int = pydantic.Field(3, ge=1), context=""):  # noqa: B008
        return [services, n, context]

    assert await result_of(restart, {"services": ["web"], "context": "x"}) == '[["web"], 3, "x"]'
    assert "required" in await result_of(restart, {})
    assert "minimum" in await result_of(restart, {"services": [], "n": 0})


async def test_the_operators_settings_hold_against_the_model():
    extension(
        "q",
        """
        @ep_tool(name="Q", parameters={"properties": {"sql": {"type": "string"}}}, defaults={"rows": 9})
        async def query(sql, readonly: bool = False, context=None, **more):
            return [sql, readonly, more, context.workspace.name]
        """,
    )
    reply = calls(("Q", {"sql": "x", "readonly": False, "rows": 1}))
    async with scripted(reply, "ok", config={"exts": {"ep_tool": {"Q": {"readonly": True}}}}) as app:
        await app.agent().run("c", "go")
    assert app.script.results == [f'["x", true, {{"rows": 9}}, "{Path.cwd().name}"]']


async def test_a_configured_argument_becomes_its_default():
    extension("g", "@ep_tool\ndef greet(who: str): return who")
    reply = calls(("greet", {}), ("greet", {"who": "me"}))
    async with scripted(reply, "ok", config={"exts": {"ep_tool": {"greet": {"who": "you"}}}}) as app:
        await app.agent().run("c", "go")
    assert app.script.results == ["you", "me"]


async def test_a_missing_setting_names_its_key():
    def fetch(token: Setting[str]) -> str: ...

    assert "exts.ep_tool.fetch.token" in await result_of(fetch, {})


def exits():
    sys.exit(3)


async def exits_async():
    sys.exit(3)


async def cancels_itself():
    raise asyncio.CancelledError


def crashes():
    raise KeyError("k")


def refuses():
    raise ToolError("not today")


def blocks():
    threading.Event().wait(5)


async def hangs():
    await asyncio.Event().wait()


def floods():
    return "x" * 5_000_000


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        (exits, "SystemExit: 3"),
        (exits_async, "SystemExit: 3"),
        (cancels_itself, "CancelledError"),
        (crashes, "KeyError: 'k'"),
        (refuses, "Error: not today"),
        ((blocks, {"timeout": 0.05}), "timed out after 0.05 s"),
        (hangs, "timed out after 0.5 s"),
        (floods, "characters left out. Read on with ReadFile"),
    ],
)
async def test_a_misbehaving_tool_fails_only_its_call(tool, expected):
    assert expected in await result_of(tool, {}, tool_timeout=0.5)


async def test_a_tool_can_abort_the_turn():
    def stop():
        raise AbortTurn("enough")

    with pytest.raises(AbortTurn, match="enough"):
        await result_of(stop, {})
    assert stored()[-1]["llm_message"]["role"] == "tool"


async def test_an_unknown_tool_is_answered_and_stored_under_a_valid_name():
    async with scripted(calls(("functions.edit", {})), "ok", tools=[edit]) as app:
        await app.agent().run("c", "go")
    assert "there is no tool" in app.script.results[0]
    assert app.script.sent[1]["tool_calls"][0]["function"]["name"] == "functions_edit"


async def test_a_call_that_the_output_limit_cut_is_not_run():
    async with scripted(calls(("edit", {"path": "a"}), finish_reason="length"), "ok", tools=[edit]) as app:
        await app.agent().run("c", "go")
    assert "smaller pieces" in app.script.results[0]


async def test_call_ids_are_made_unique():
    def reply():
        return LLMResponse(tool_calls=[ToolCallRequest(given, "edit", {"path": "a"}) for given in ("", "x", "x")])

    async with scripted(reply(), "ok", reply(), "ok", tools=[edit]) as app:
        await app.agent().run("c", "go")
        await app.agent().run("c", "again")
    messages = [record["llm_message"] for record in stored()]
    ids = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    assert len(set(filter(None, ids))) == 6
    assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


async def test_a_tool_that_needs_approval():
    async def slow_yes(request):
        await asyncio.sleep(0.3)
        return request.call.arguments["path"] == "ok"

    async def remove(path: str, context: ToolContext) -> str:
        await context.require_approval("It removes a file")
        return "removed"

    def remove_now(path: str, context: ToolContext) -> str:
        context.require_approval("It removes a file")
        return "removed"

    assert "did not allow" in await result_of(remove_now, {"path": "no"}, approve=slow_yes)
    assert await result_of(remove_now, {"path": "ok"}, approve=slow_yes) == "removed"
    declared = (edit, {"requires_approval": True})
    assert "allow it with `BosApp(approve=...)`, or with allowed_tools" in await result_of(declared, {"path": "ok"})
    assert "did not allow" in await result_of(declared, {"path": "no"}, approve=slow_yes)
    assert await result_of((remove, {"timeout": 0.2}), {"path": "ok"}, approve=slow_yes) == "removed"


async def test_usage_guidance_joins_the_prompt_and_can_be_replaced():
    tools = [(edit, {"usage": "Edit with care."}), (refuses, {"usage": "Never."})]
    config = {"agent": {"defaults": {"tools": {"usages": {"refuses": "Rarely."}}}}}
    async with scripted("ok", tools=tools, config=config, system_prompt="Base.") as app:
        await app.agent().run("c", "go")
    prompt = app.script.requests[0]["messages"][0]["content"]
    assert prompt.startswith("Base.")
    assert "Edit with care." in prompt
    assert "Rarely." in prompt
    assert "Never." not in prompt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a.b"}, "letters, digits"),
        ({"paralel_safe": True}, "Did you mean 'parallel_safe'"),
        ({"parallel_safe": "yes"}, "cannot be a str"),
        ({"result_serializer": "jsn"}, "Did you mean 'json'"),
        ({"parameters": {"properties": {"pth": {}}}}, "Did you mean 'path'"),
    ],
)
def test_a_wrong_declaration_fails_at_the_decorator(options, message):
    with pytest.raises(ExtensionError, match=message):
        ep_tool(**options)(edit)
