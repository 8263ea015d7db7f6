import json
import re

import pytest

from bos.core import CallStarted, Notice, ProviderError
from bos.exts.providers.anthropic import anthropic
from support.model_server import Reply, fails, sse

CACHED = {"cache_control": {"type": "ephemeral"}}
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "sig"}
REDACTED = {"type": "redacted_thinking", "data": "opaque"}


def text(value):
    return {"type": "text", "text": value}


def use(call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": "f", "input": arguments}


def event(kind, **fields):
    return f"event: {kind}\n".encode() + sse({"type": kind, **fields})


def answers(*blocks, stop="end_turn"):
    """The stream for a reply, one character in each delta."""
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1}
    parts = [event("message_start", message={"usage": usage}), event("ping")]
    for index, block in enumerate(blocks):
        fields = [field for field in ("text", "thinking", "signature") if field in block]
        deltas = [{"type": f"{field}_delta", field: piece} for field in fields for piece in block[field]]
        start = block | dict.fromkeys(fields, "")
        if block.get("input"):
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in json.dumps(block["input"])]
            start["input"] = {}
        parts.append(event("content_block_start", index=index, content_block=start))
        parts += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
        parts.append(event("content_block_stop", index=index))
    ending = event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 9, "input_tokens": None})
    return Reply([*parts, ending, event("message_stop")])


@pytest.fixture
def ask(server, call):
    return lambda *arguments, **options: call(anthropic, *arguments, **{"base_url": server.url} | options)


@pytest.fixture
def sent(server, ask):
    async def run(*arguments, **options):
        server.script(answers(text("ok")))
        await ask(*arguments, **options)
        return server.requests[-1].body

    return run


async def test_a_plain_request_and_its_reply(server, ask):
    server.script(answers(text("Hi")))
    streamed = await ask([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}], api_key="k")

    assert streamed.pieces == ["", "", "H", "i", "", "", ""]  # nothing for the ping
    response = streamed.response
    assert (response.content, response.finish_reason, response.thinking_blocks) == ("Hi", "stop", None)
    assert response.usage == {
        "prompt_tokens": 123,
        "completion_tokens": 9,
        "total_tokens": 132,
        "cached_tokens": 100,
        "cache_write_tokens": 20,
    }
    (request,) = server.requests
    assert (request.headers["x-api-key"], request.headers["anthropic-version"]) == ("k", "2023-06-01")
    assert request.body == {
        "model": "m",
        "max_tokens": 32_000,
        "stream": True,
        "system": [text("Be brief.") | CACHED],
        "messages": [{"role": "user", "content": [text("hi") | CACHED]}],
    }


@pytest.mark.parametrize("suffix", ["", "/", "/v1"])
async def test_the_base_url_with_or_without_the_version(server, sent, suffix):
    await sent(base_url=server.url + suffix)
    assert server.requests[0].path == "/v1/messages"


@pytest.mark.parametrize(
    "blocks",
    [
        [THINKING, REDACTED, text("A"), use("t1", a=1), use("t2")],
        [THINKING, text("A"), use("t1", a=1), REDACTED, text("B"), THINKING | {"thinking": ""}, use("t2")],
        [use("t1"), text("A")],
    ],
)
async def test_blocks_go_back_unchanged_and_in_order(server, ask, sent, blocks):
    server.script(answers(*blocks, stop="tool_use"))
    streamed = await ask()
    response = streamed.response
    assert response.finish_reason == "tool_calls"
    assert streamed.pieces.count(CallStarted("f")) == len(response.tool_calls)
    assert streamed.reasoning == (response.reasoning_content or "") == ("Hmm." if THINKING in blocks else "")

    calls = [{"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in response.tool_calls]
    message = {"content": response.content, "tool_calls": calls, "thinking_blocks": response.thinking_blocks}
    results = [{"role": "tool", "tool_call_id": each["id"], "content": "done"} for each in calls]
    _, assistant, user = (await sent([{"role": "user", "content": "hi"}, {"role": "assistant", **message}, *results]))[
        "messages"
    ]
    assert assistant["content"] == blocks
    assert [block["tool_use_id"] for block in user["content"]] == [each["id"] for each in calls]


async def test_thinking_that_was_cut_off_is_not_kept(server, ask):
    server.script(answers(THINKING | {"signature": ""}, stop="max_tokens"))
    response = (await ask()).response
    assert (response.finish_reason, response.thinking_blocks) == ("length", None)


@pytest.mark.parametrize(
    ("stop", "expected"),
    [("max_tokens", "length"), ("model_context_window_exceeded", "length"), ("refusal", "content_filter")],
)
async def test_a_call_that_was_cut_off(server, ask, stop, expected):
    server.script(answers(use("t1", a=1), stop=stop))
    assert (await ask()).response.finish_reason == expected


async def test_no_text_block_is_blank(sent):
    body = await sent(
        [
            {"role": "system", "content": ""},
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": [text(""), text("one")]},
            {"role": "assistant", "content": " \n", "thinking_blocks": [THINKING]},
            {"role": "system", "content": "two"},
            {"role": "assistant", "content": "Yes."},
            {"role": "user", "content": " "},
        ]
    )
    assert "system" not in body
    assert [[block["text"] for block in turn["content"]] for turn in body["messages"]] == [
        ["(no message)"],
        ["Hello."],
        ["one", "two"],
        ["Yes."],
        ["(no message)"],
    ]


async def test_another_providers_call_is_made_acceptable(sent, tool_round):
    _, assistant, user = (await sent(tool_round("functions.f:0", arguments="{oops", result="", content="")))["messages"]
    call_id = assistant["content"][0]["id"]
    assert re.fullmatch("[a-zA-Z0-9_-]+", call_id)
    assert assistant["content"] == [use(call_id)]
    assert user["content"] == [{"type": "tool_result", "tool_use_id": call_id} | CACHED]


async def test_the_prefix_is_stable_and_has_at_most_four_markers(sent, tools, tool_round):
    history, previous = [{"role": "system", "content": "Be brief."}], ""
    for step in range(6):
        history += tool_round(f"call:{step}")
        body = await sent(history, tools=tools)
        prompt = json.dumps([body["tools"], body["system"], body["messages"]])
        assert prompt.count("cache_control") == 3
        prompt = prompt.replace(f", {json.dumps(CACHED)[1:-1]}", "")
        assert prompt.startswith(previous)
        previous = prompt.removesuffix("]}]]")


@pytest.mark.parametrize("rounds", [0, 1, 15])
async def test_the_history_before_a_noted_prompt_is_read_from_the_cache(sent, tool_round, rounds):
    written = set()

    async def blocks_read(messages):
        """The cache as documented: written at each marker, and searched up to 20 blocks back from it."""
        body = await sent(messages)
        blocks = [*body["system"], *(block for turn in body["messages"] for block in turn["content"])]
        markers = [at + 1 for at, block in enumerate(blocks) if block.pop("cache_control", None)]
        assert len(markers) <= 4
        ends = {end for marker in markers for end in range(max(marker - 19, 1), marker + 1)}
        read = max((end for end in ends if json.dumps(blocks[:end]) in written), default=0)
        written.update(json.dumps(blocks[:marker]) for marker in markers)
        return read, len(blocks)

    history, lasting = [{"role": "system", "content": "Be brief."}], 0
    for turn in range(4):
        noted, steps = {"role": "user", "content": f"note {turn}, prompt"}, []
        read, size = await blocks_read([*history, noted])
        assert read == lasting
        lasting = size - 1
        for step in range(rounds):
            steps += [each for each in tool_round(f"call_{turn}_{step}") if each["role"] != "user"]
            before, (read, size) = size, await blocks_read([*history, noted, *steps])
            assert read == before
        history += [{"role": "user", "content": "prompt"}, *steps, {"role": "assistant", "content": "Done."}]


async def test_tools_and_images(sent, tools, schema):
    urls = ["data:image/png;base64,AAAA", "https://model.test/a.png"]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    body = await sent([{"role": "user", "content": content}], tools=tools, tool_choice="none", response_format=schema)
    assert [block["source"] for block in body["messages"][0]["content"]] == [
        {"type": "base64", "media_type": "image/png", "data": "AAAA"},
        {"type": "url", "url": urls[1]},
    ]
    assert (
        body["tools"][1]
        == {"name": "g", "description": "d", "input_schema": tools[1]["function"]["parameters"]} | CACHED
    )
    assert body["tool_choice"] == {"type": "none"}


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("model", "effort", "limit", "thinking", "sent_effort"),
    [
        ("claude-opus-5-5", None, 32_000, None, None),
        ("claude-opus-5-5", "high", 32_000, ADAPTIVE, "high"),
        ("claude-sonnet-4-6", "minimal", 32_000, ADAPTIVE, "low"),
        ("claude-opus-5-5", "none", 32_000, None, "low"),
        ("claude-haiku-4-5", "low", 32_000, {"type": "enabled", "budget_tokens": 2048}, None),
        ("claude-haiku-4-5-20251001", "max", 4000, {"type": "enabled", "budget_tokens": 3000}, None),
        ("claude-sonnet-4-20250514", "high", 1000, None, None),
        ("claude-haiku-4-5", "none", 32_000, None, None),
    ],
)
async def test_reasoning_effort(sent, model, effort, limit, thinking, sent_effort):
    body = await sent(model=model, reasoning_effort=effort, max_output_tokens=limit)
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, sent_effort)


@pytest.mark.parametrize(
    ("ending", "retryable"),
    [
        ([], True),
        ([event("message_stop")], True),
        ([event("error", error={"type": "overloaded_error", "message": "Overloaded"})], True),
        ([event("error", error={"type": "invalid_request_error", "message": "No"})], False),
    ],
)
async def test_a_failure_after_http_200(server, ask, ending, retryable):
    server.script(Reply([*answers(text("half")).parts[:-2], *ending]))
    with pytest.raises(ProviderError) as caught:
        await ask()
    assert caught.value.retryable is retryable


async def test_thinking_from_before_the_prompt_changed_does_not_end_the_chat(server, sent, tool_round):
    server.script(fails(400, "messages.1.content.0: The block is bound to a different conversation."))
    body = await sent(tool_round(thinking_blocks=[THINKING]), extra_headers={"Anthropic-Beta": "mine"})
    assert body["thinking"] == {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert body["messages"][1]["content"][0] == THINKING
    assert server.requests[1].headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01,mine"


async def test_refused_thinking_is_dropped_once(server, ask, tool_round):
    refusal = fails(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    server.script(refusal, answers(text("ok")), refusal, refusal)
    streamed = await ask(tool_round(thinking_blocks=[THINKING]), "claude-haiku-4-5", reasoning_effort="low")
    assert isinstance(streamed.pieces[0], Notice)
    assert "thinking" not in json.dumps(server.requests[1].body)
    with pytest.raises(ProviderError, match="signature"):
        await ask(tool_round(thinking_blocks=[THINKING]))
