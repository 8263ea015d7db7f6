import asyncio
import threading
from contextlib import asynccontextmanager

import openai
import pytest

from support.apps import extension
from support.gateways import gateway
from support.model_server import Reply, chunk, fails, says
from support.waiting import eventually

HELLO = [{"role": "user", "content": "Hello"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@asynccontextmanager
async def connected(config=None):
    async with (
        gateway(config) as http,
        openai.AsyncOpenAI(base_url=f"{http.base_url}/v1", api_key=http.gateway.key) as c,
    ):
        c.http, c.runtime = http, http.gateway.current
        c.create = lambda **more: c.chat.completions.create(**{"model": "main", "messages": HELLO, **more})
        yield c
        assert not await c.runtime.app.services.chat_store.list_chats()


async def text_of(stream):
    return "".join([each.choices[0].delta.content or "" async for each in await stream])


async def test_history_images_and_settings_reach_the_model_and_no_other_client(server):
    server.script("One.", "Two.")
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [IMAGE]},
        {"role": "assistant", "content": "A dot."},
        {"role": "user", "content": [{"type": "text", "text": "@main And this?"}, IMAGE]},
    ]
    async with connected() as client:
        assert [each.id async for each in client.models.list()] == [(await client.models.retrieve("main")).id]
        answer = await client.create(messages=messages, temperature=0, max_tokens=9, n=1, user="u")
        chunks = [each async for each in await client.create(stream=True, stream_options={"include_usage": True})]
        assert (await client.http.get("/v1/agent-runs?surface=openai&status=completed")).json()["total"] == 2
    openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
    assert (answer.choices[0].message.content, answer.usage.total_tokens) == ("One.", 12)
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("stop", 12)
    opening, following, *_ = server.requests[0].body["messages"]
    assert (opening["content"].endswith("\n\nBe brief."), following["role"]) == (True, "user")
    first, second = (request.body for request in server.requests)
    assert (first["messages"][-3:], first["temperature"]) == (messages[1:], 0)
    assert "Be brief." in str(first["messages"][:-3])
    assert second["messages"][1:] == HELLO


async def test_approvals_are_denied_and_text_before_a_call_is_set_apart(server):
    extension("act", "@ep_tool(requires_approval=True)\ndef act(): return 'acted'")
    server.script(says("Let me.", calls=[("act", {})]), "I cannot.")
    async with connected() as client:
        assert await text_of(client.create(stream=True)) == "Let me.\n\nI cannot."
    assert server.requests[1].body["messages"][-1]["content"].startswith("Error")


async def test_withdrawn_text_is_an_error_unless_the_answer_extends_it(server):
    extension(
        "guard",
        """
        @ep_turn_interceptor
        def guard(stage, context):
            if stage == "final_response":
                context.output = "No." if context.output == "Bad." else context.output + " More."
        """,
    )
    server.script("Fine.", "Bad.", "Bad.")
    async with connected({"harness": {"interceptors": ["guard"]}}) as client:
        assert await text_of(client.create(stream=True)) == "Fine. More."
        with pytest.raises(openai.APIError, match="withdrawn"):
            await text_of(client.create(stream=True))
        assert (await client.create()).choices[0].message.content == "No."


async def test_json_is_checked_before_it_is_streamed(server):
    server.script("Not JSON.", '{"a": 1}')
    async with connected() as client:
        assert await text_of(client.create(stream=True, response_format={"type": "json_object"})) == '{"a": 1}'


@pytest.mark.parametrize("stream", [False, True])
async def test_errors_have_statuses(server, stream):
    local = {"type": "image_url", "image_url": {"url": "notes.txt"}}
    server.script(fails(401))
    async with connected() as client:
        for status, more in [
            (404, {"model": "nobody"}),
            (400, {"n": 2}),
            (400, {"seed": 1}),
            (400, {"tools": [{"type": "function", "function": {"name": "f"}}]}),
            (400, {"messages": []}),
            (400, {"messages": [*HELLO, {"role": "user", "content": " "}]}),
            (400, {"messages": [{"role": "assistant", "content": "Hi."}]}),
            (400, {"messages": [{"role": "user", "content": [local]}]}),
            (400, {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}}),
            (401, {"extra_headers": {"Authorization": "Bearer wrong"}}),
            (502, {}),
        ]:
            with pytest.raises(openai.APIStatusError) as caught:
                await client.create(stream=stream, **more)
            assert (caught.value.status_code, bool(caught.value.type)) == (status, True), more
    assert len(server.requests) == 1


@pytest.mark.parametrize(("stream", "begun"), [(False, []), (True, []), (True, [chunk(content="…")])])
async def test_a_client_that_leaves_cancels_its_turn(server, stream, begun):
    async def asked():
        return server.requests

    async def gone():
        rows = (await client.http.get("/v1/agent-runs")).json()["runs"]
        return rows[0]["status"] == "cancelled" and rows[0]["session_deleted"]

    server.script(Reply([*begun, release := threading.Event()]))
    async with connected() as client:
        request = asyncio.create_task(client.create(stream=stream))
        await eventually(asked)
        if begun:
            await (await request).close()
        request.cancel()
        await eventually(gone)
    release.set()


async def test_a_chat_that_a_crash_left_is_deleted_and_no_other(server):
    server.script(*["Hi."] * 3)
    async with connected() as client:
        for chat_id in f"openai-{'a' * 24}", "openai-notes":
            await client.http.post(f"/api/chats/{chat_id}/messages", json={"text": "x"})
        await client.create()
        assert (await client.http.delete("/api/chats/openai-notes")).status_code == 200
