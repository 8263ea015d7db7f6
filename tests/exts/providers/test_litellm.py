"""Tests that need the litellm extra are skipped without it."""

import importlib.util
import sys

import pytest

from bos.core import ConfigError, ProviderError
from bos.exts.providers.litellm import litellm
from bos.sdk import BosApp
from support.model_server import Reply, chunk, fails, says, sse

installed = pytest.mark.skipif(not importlib.util.find_spec("litellm"), reason="needs the litellm extra")
pytestmark = [
    pytest.mark.filterwarnings("ignore"),  # litellm's own
    pytest.mark.xdist_group("litellm"),  # its import takes seconds
]


@pytest.mark.parametrize(
    ("agent", "exts", "message"),
    [
        ({"model": "antropic/claude"}, {}, "Did you mean 'anthropic'"),
        ({"model": "openai/m", "fallback_models": ["antropic/claude"]}, {}, "Did you mean 'anthropic'"),
        ({"model": "gpt-5"}, {}, "provider/model"),
        ({"model": "openai/m"}, {"ep_provider": {"litellm": {"api_base": "x"}}}, "needs the module litellm"),
    ],
)
async def test_without_the_extra(monkeypatch, agent, exts, message):
    monkeypatch.setitem(sys.modules, "litellm", None)
    async with BosApp({"agent": {"defaults": agent}, "exts": exts}) as app:
        with pytest.raises(ConfigError, match=message) as caught:
            await app.agent().run("c", "hi")
    assert 'boscli ext install "bos-framework[litellm]"' in str(caught.value)


@installed
async def test_a_tool_round(server, call, tools, tool_round, capsys):
    server.script(says("Looking.", [("f", {"a": 1}), ("g", {"a": 2})]))
    streamed = await call(litellm, tool_round(), "hosted_vllm/m", tools=tools, api_base=server.url, max_output_tokens=7)

    response = streamed.response
    assert (streamed.text, response.finish_reason, response.usage["total_tokens"]) == ("Looking.", "tool_calls", 12)
    assert [(each.name, each.arguments) for each in response.tool_calls] == [("f", '{"a": 1}'), ("g", '{"a": 2}')]
    assert (server.requests[0].body["model"], server.requests[0].body["max_tokens"]) == ("m", 7)
    assert capsys.readouterr().out == ""


@installed
async def test_signed_thinking_goes_back(server, call, tools, tool_round):
    deltas = [{"type": "thinking_delta", "thinking": text} for text in ("Hm", "m.")]
    events = [
        {"type": "message_start", "message": {"id": "1", "usage": {"input_tokens": 1, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "sig"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]
    server.script(*[Reply([sse(event) for event in events])] * 2)
    options = {"model": "anthropic/claude-haiku-4-5", "api_base": server.url, "api_key": "k", "tools": tools}
    streamed = await call(litellm, **options)
    assert streamed.reasoning == "Hmm."

    await call(
        litellm, tool_round(thinking_blocks=streamed.response.thinking_blocks), reasoning_effort="low", **options
    )
    first = server.requests[1].body["messages"][1]["content"][0]
    assert first == {"type": "thinking", "thinking": "Hmm.", "signature": "sig"}


@installed
@pytest.mark.parametrize(
    ("reply", "message", "retryable", "wait"),
    [
        (fails(401, "bad key test-key"), "OPENAI_API_KEY", False, None),
        (fails(429, "slow down", Retry_After="3"), "slow down", True, 3),
        (Reply([chunk(content="half")]), "ended before", True, None),
    ],
)
async def test_failures(server, call, reply, message, retryable, wait):
    server.script(reply)
    with pytest.raises(ProviderError, match=message) as caught:
        await call(litellm, model="openai/m", api_base=server.url)
    assert (caught.value.retryable, caught.value.retry_after, len(server.requests)) == (retryable, wait, 1)
    assert "test-key" not in str(caught.value)


@installed
async def test_a_prefix_that_litellm_does_not_know(server, call):
    with pytest.raises(ConfigError, match="Did you mean 'anthropic'"):
        await call(litellm, model="antropic/claude", api_base=server.url)
