import asyncio
import base64
import threading
from contextlib import aclosing
from pathlib import Path

import pydantic
import pytest

from bos.core import BosError, ConfigError, LLMResponse, OutputError, Reasoning
from support.apps import calls, extension, scripted, stored

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def add(a: int, b: int = 2) -> int:
    """Add two numbers."""
    return a + b


async def test_a_turn_streams_its_events_and_sums_its_usage():
    usage = {"prompt_tokens": 5, "completion_tokens": 1}
    first = [Reasoning("hm"), calls(("add", {"a": 1}), usage=usage, reasoning_content="hm")]
    async with scripted(first, ["It is ", "3", LLMResponse("It is 3", usage=usage)], tools=[add]) as app:
        events = [event async for event in app.agent().stream("c", "1+2?")]
    assert [(event.type, event.text) for event in events] == [
        ("turn_start", ""),
        ("reasoning", "hm"),
        ("tool_pending", "add"),
        ("reply", ""),
        ("tool_start", ""),
        ("tool_end", "3"),
        ("text", "It is "),
        ("text", "3"),
        ("reply", "It is 3"),
        ("turn_end", ""),
    ]
    result = events[-1].result
    assert (result.output, result.iterations, result.finish_reason) == ("It is 3", 2, "stop")
    assert result.usage == {"prompt_tokens": 10, "completion_tokens": 2}
    assert [record["llm_message"]["role"] for record in stored()] == ["user", "assistant", "tool", "assistant"]
    assert {record["turn_id"] for record in stored()} == {result.turn_id}


async def test_a_chat_goes_on_and_counts_its_turns():
    async with scripted("one", "two") as app:
        await app.agent().run("c", "a")
        await app.agent().run("c", "b")
    assert [message["content"] for message in app.script.sent] == ["a", "one", "b"]
    assert [record["metadata"]["chat_revision"] for record in stored()] == [1, 1, 2, 2]


async def test_parallel_safe_calls_overlap_and_others_run_alone():
    barrier = threading.Barrier(2, timeout=10)
    order = []

    def meet(n: int) -> int:
        barrier.wait()
        order.append("meet")
        return n

    async def alone() -> str:
        order.append("start")
        await asyncio.sleep(0.01)
        order.append("end")
        return "x"

    reply = calls(("meet", {"n": 1}), ("meet", {"n": 2}), ("alone", {}), ("alone", {}))
    async with scripted(reply, "ok", tools=[(meet, {"parallel_safe": True}), alone]) as app:
        await app.agent().run("c", "go")
    assert app.script.results == ["1", "2", "x", "x"]
    assert order == ["meet", "meet", "start", "end", "start", "end"]


async def test_the_prompt_prefix_is_the_same_on_the_next_turn():
    async def wait(seconds: float) -> float:
        await asyncio.sleep(seconds)
        return seconds

    reply = calls(("wait", {"seconds": 0.02}), ("wait", {"seconds": 0}))
    async with scripted(reply, "ok", "again", tools=[(wait, {"parallel_safe": True})], system_prompt="Hi") as app:
        await app.agent().run("c", "go")
        await app.agent().run("c", "more")
    _, during, after = app.script.requests
    assert after["messages"][: len(during["messages"])] == during["messages"]
    assert after["tools"] == during["tools"]


async def test_max_iterations_ends_with_an_answer_from_what_was_found():
    step = calls(("add", {"a": 1}))
    async with scripted(step, step, "So far: 3", tools=[add], max_iterations=2) as app:
        result = await app.agent().run("c", "go")
    assert (result.output, result.finish_reason) == ("So far: 3", "max_iterations")
    assert app.script.requests[-1]["tool_choice"] == "none"
    assert [record["llm_message"]["role"] for record in stored()].count("user") == 1


async def test_max_iterations_has_an_answer_even_if_the_model_keeps_calling():
    step = calls(("add", {"a": 40}))
    async with scripted(step, step, tools=[add], max_iterations=1) as app:
        result = await app.agent().run("c", "go")
    assert "42" in result.output
    assert "tool_calls" not in stored()[-1]["llm_message"]


@pytest.mark.parametrize(("mode", "roles"), [("strip_all", "uau"), ("keep_all", "uatau")])
async def test_tool_noise_filter_applies_to_earlier_turns_only(mode, roles):
    async with scripted(calls(("add", {"a": 1})), "3", "ok", tools=[add], tool_noise_filter=mode) as app:
        await app.agent().run("c", "go")
        assert app.script.results == ["3"]
        await app.agent().run("c", "more")
    assert "".join(message["role"][0] for message in app.script.sent) == roles


async def test_history_attribution_tags_other_speakers():
    agents = {name: {"model": "script/m", "history_attribution": True} for name in ("ann", "bob")}
    async with scripted("from ann", "from bob", "end", config={"agents": agents}) as app:
        for name in ("ann", "bob", "bob"):
            await app.agent(name).run("c", "speak")
    assert [m["content"] for m in app.script.sent if m["role"] == "assistant"] == ["[ann] from ann", "from bob"]


async def test_cancelling_during_a_tool_leaves_a_chat_that_goes_on():
    started = asyncio.Event()

    async def hang() -> None:
        started.set()
        await asyncio.Event().wait()

    async with scripted(calls(("hang", {})), "back", tools=[hang]) as app:
        turn = asyncio.create_task(app.agent().run("c", "go"))
        await started.wait()
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        assert "interrupted" in stored()[-1]["llm_message"]["content"]
        assert (await app.agent().run("c", "hello?")).output == "back"


async def test_closing_a_stream_cancels_its_turn():
    async with scripted(["start", asyncio.Event().wait], "next") as app:
        async with aclosing(app.agent().stream("c", "go")) as events:
            async for event in events:
                if event.type == "text":
                    break
        assert (await app.agent().run("c", "again")).output == "next"
    assert [record["llm_message"]["content"] for record in stored()] == ["go", "again", "next"]


async def test_closing_the_app_ends_its_turns():
    async with scripted([asyncio.Event().wait]) as app:
        agent = app.agent()
        turn = asyncio.create_task(agent.run("c", "go"))
        while not app.script.requests:
            await asyncio.sleep(0.001)
    with pytest.raises(BosError, match="closed"):
        await turn
    with pytest.raises(BosError, match="closed"):
        await agent.run("c", "go")


async def test_two_turns_of_one_chat_run_in_order():
    async def slowly():
        await asyncio.sleep(0.02)
        return "first"

    async with scripted([slowly], "second") as app:
        await asyncio.gather(app.agent().run("c", "a"), app.agent().run("c", "b"))
    assert [message["content"] for message in app.script.sent] == ["a", "first", "b"]


async def test_a_tool_cannot_wait_for_its_own_chat():
    async def reenter() -> str:
        return (await app.agent().run("c", "inner")).output

    async with scripted(calls(("reenter", {})), "ok", tools=[reenter]) as app:
        await app.agent().run("c", "go")
    assert "another chat id" in app.script.results[0]


async def test_attachments_are_typed_by_content():
    Path("photo.jpg").write_bytes(PNG)
    Path("notes.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    async with scripted("ok") as app:
        await app.agent().run("c", "see", attachments=["photo.jpg", Path("notes.txt")])
    text, image, notes = app.script.sent[0]["content"]
    assert text == {"type": "text", "text": "see"}
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert "\none\ntwo\n" in notes["text"]


@pytest.mark.parametrize(
    ("prompt", "attachments", "message"),
    [
        (" ", [], "empty"),
        ([{"type": "audio"}], [], "image_url"),
        ("x", ["missing.png"], "not a file"),
        ("x", ["data.bin"], "not UTF-8 text"),
    ],
)
async def test_a_bad_prompt_is_refused_before_anything_is_stored(prompt, attachments, message):
    Path("data.bin").write_bytes(b"\0\1\2")
    async with scripted() as app:
        with pytest.raises(ConfigError, match=message):
            await app.agent().run("c", prompt, attachments=attachments)
    assert not Path(".bos").exists()


class City(pydantic.BaseModel):
    name: str
    people: int


@pytest.mark.parametrize(
    ("schema", "expected"),
    [(City, City(name="Oslo", people=7)), (City.model_json_schema(), {"name": "Oslo", "people": 7})],
)
async def test_structured_output_is_corrected_once(schema, expected):
    async with scripted('{"name": "Oslo"}', '```json\n{"name": "Oslo", "people": 7}\n```') as app:
        result = await app.agent().run("c", "Which?", schema=schema)
    assert result.output == expected
    assert "people" in app.script.sent[-1]["content"]
    assert app.script.requests[-1]["response_format"]["json_schema"]["schema"] == City.model_json_schema()
    assert len(stored()) == 2


async def test_structured_output_that_stays_wrong_is_an_error():
    async with scripted("no", "never") as app:
        with pytest.raises(OutputError, match="not JSON"):
            await app.agent().run("c", "Which?", schema=City)
    assert len(stored()) == 1


@pytest.mark.parametrize("schema", [{"type": "objekt"}, {"$ref": "other.json"}])
async def test_an_invalid_schema_is_refused(schema):
    async with scripted() as app:
        with pytest.raises(ConfigError, match="not a valid JSON Schema"):
            await app.agent().run("c", "x", schema=schema)


async def test_an_empty_answer_is_asked_for_again_and_never_stored():
    async with scripted("", "here", " ", "") as app:
        assert (await app.agent().run("c", "x")).output == "here"
        with pytest.raises(OutputError, match="empty"):
            await app.agent().run("c", "y")
    assert [record["llm_message"]["content"] for record in stored()] == ["x", "here", "y"]


async def test_lone_surrogates_are_replaced_wherever_they_enter():
    def echo(text: str) -> str:
        return text + "\udc00"

    replies = calls(("echo", '{"text": "\\ud800"}')), ["a\ud83d", "\ude00\ud800!"]
    async with scripted(*replies, tools=[echo]) as app:
        events = [event async for event in app.agent().stream("c", "hi\udfff")]
    assert "".join(event.text for event in events if event.type == "text") == "a😀�!"
    assert [record["llm_message"]["content"] for record in stored()] == ["hi�", None, "��", "a😀�!"]


async def test_a_chat_over_max_tokens_is_summarised_with_the_agents_model():
    async with scripted("word " * 900, "the gist", "ok", max_tokens=1000) as app:
        await app.agent().run("c", "talk")
        app.script.replies[:0] = ["the gist"] * 3
        await app.agent().run("c", "more")
    summary, prompt = app.script.sent
    assert "the gist" in summary["content"]
    assert prompt["content"] == "more"
    assert [record["is_summary"] for record in stored()] == [False, False, True, False, False]


async def test_a_turn_that_is_cancelled_again_during_its_error_stage_still_reports_its_end():
    extension(
        "slow",
        """
        import asyncio

        @ep_turn_interceptor
        async def twice(stage, context):
            if stage in ("before_llm", "error"):
                asyncio.current_task().cancel()
                await asyncio.sleep(1)
        """,
    )
    events = []
    async with scripted("ok", config={"harness": {"interceptors": ["twice"]}}) as app:
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(app.agent().run("c", "go", on_event=events.append))
    assert (events[-1].type, events[-1].text) == ("error", "Interrupted.")
