"""The routes, and their answers in OpenAI's shapes."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Any

from bos.exts.openai_api.exchange import start_turn
from bos.exts.openai_api.relay import Relay
from bos.exts.openai_api.request import CompletionRequest
from bos.gateway import (
    Call,
    Endpoint,
    Frame,
    Refusal,
    Subscription,
    event_stream,
)

MAX_BODY_BYTES = 32 * 2**20  # images come inline, and again with each later message
_CREATED = int(time.time())


async def list_models(call: Call) -> Any:
    """The actors, as OpenAI models."""
    return {"object": "list", "data": [_model(name) for name in call.runtime.actors]}


async def show_model(call: Call) -> Any:
    """One actor, as an OpenAI model."""
    return _model(call.runtime.actors.named(call.request.path_params["model"]).name)


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": _CREATED, "owned_by": "bos"}


async def complete(call: Call) -> Any:
    """Run a turn of the actor that `model` names, on the messages given. Nothing of them is kept."""
    request: CompletionRequest = call.data
    call.runtime.actors.named(request.model)
    request.require_supported()
    turn_id = os.urandom(12).hex()
    head = {"id": f"chatcmpl-{turn_id}", "created": int(time.time()), "model": request.model}
    with ExitStack() as closing:
        # An answer that must fit a schema is not passed on until it has been checked.
        is_live = bool(request.stream) and request.answer_schema() is None
        subscription = closing.enter_context(call.runtime.hub.listening(*[f"message:{turn_id}"] * is_live))
        turn = start_turn(call, turn_id)
        batches = _batches(subscription, turn) if is_live else _last_only(turn, request)
        first = await _first_news(batches, turn)
        if first and first[-1]["type"] == "error":
            # The turn has made its own retries, and its tools have run.
            raise Refusal(first[-1]["status"], first[-1]["text"], {"x-should-retry": "false"})
        if request.stream:
            return event_stream(_chunks(request, head, first, batches), closing=closing.pop_all())
    message = {"role": "assistant", "content": first[-1]["text"], "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(first[-1]), "logprobs": None}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": _usage(first[-1])}


async def _batches(subscription: Subscription, turn: asyncio.Task[Frame]) -> AsyncIterator[list[Frame]]:
    async for frames in subscription.batches():
        if frames and frames[-1]["type"] in ("turn_end", "error") and not subscription.fell_behind:
            await asyncio.shield(turn)  # so that the chat is gone when the client has its answer
        yield frames


async def _last_only(turn: asyncio.Task[Frame], request: CompletionRequest) -> AsyncIterator[list[Frame]]:
    frame = await asyncio.shield(turn)
    is_parsed = frame["type"] == "turn_end" and request.answer_schema() is not None
    yield [{**frame, "text": json.dumps(frame["text"], ensure_ascii=False)} if is_parsed else frame]


async def _first_news(batches: AsyncIterator[list[Frame]], turn: asyncio.Task[Frame]) -> list[Frame]:
    """The frames up to the first text, or the first long silence. Until then, a failure can still be a status."""

    async def gather() -> list[Frame]:
        frames: list[Frame] = []
        while batch := await anext(batches):
            frames += batch
            if any(frame["type"] in ("text", "turn_end", "error") for frame in batch):
                break
        return frames

    news = asyncio.create_task(gather())
    try:
        await asyncio.wait([news, turn], return_when=asyncio.FIRST_COMPLETED)
        if not news.done():
            turn.result()  # a refused message has no frames
        return await news
    finally:
        news.cancel()


async def _chunks(
    request: CompletionRequest, head: dict[str, Any], frames: list[Frame], batches: AsyncIterator[list[Frame]]
) -> AsyncIterator[list[Any]]:
    head, relay = {**head, "object": "chat.completion.chunk"}, Relay()

    def chunk(finish_reason: str | None = None, **delta: str) -> dict[str, Any]:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield [chunk(role="assistant", content="")]
    try:
        while True:
            text = "".join(map(relay.text_of, frames))
            yield [chunk(content=text)] if text else []
            if frames and frames[-1]["type"] in ("turn_end", "error"):
                break
            frames = await anext(batches)
        if (last := frames[-1])["type"] == "error":
            raise Refusal(last["status"], last["text"])
    except Refusal as error:
        yield [error.body]
        return
    wants_usage = request.stream_options and request.stream_options.include_usage
    usage = [{**head, "choices": [], "usage": _usage(last)}] if wants_usage else []
    yield [chunk(_finish_reason(last)), *usage, "[DONE]"]


def _finish_reason(frame: Frame) -> str:
    return "length" if frame["finish_reason"] == "max_iterations" else str(frame["finish_reason"])


def _usage(frame: Frame) -> dict[str, Any]:
    usage = frame["usage"]
    return {
        **{key: usage.get(key, 0) for key in ("prompt_tokens", "completion_tokens", "total_tokens")},
        "prompt_tokens_details": {"cached_tokens": usage.get("cached_tokens", 0)},
        "completion_tokens_details": {"reasoning_tokens": usage.get("reasoning_tokens", 0)},
    }


ENDPOINTS = [
    Endpoint("GET", "/v1/models", list_models),
    Endpoint("GET", "/v1/models/{model:path}", show_model),
    Endpoint("POST", "/v1/chat/completions", complete, CompletionRequest, MAX_BODY_BYTES),
]
