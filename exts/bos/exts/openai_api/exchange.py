"""One request's turn, in a chat of its own that is deleted afterwards."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from bos.core import SUBCHAT, ChatRecord, Services, clean_json
from bos.exts.openai_api.request import ClientMessage, CompletionRequest
from bos.gateway import Call, Frame
from bos.sdk import find_chats

_LONGEST_STEP_SECONDS = 24 * 3600
_under_way: set[asyncio.Task[Frame]] = set()


def start_turn(call: Call, turn_id: str) -> asyncio.Task[Frame]:
    """The task gives the turn's last frame once the chat is gone. It cleans up whether or not anyone awaits it."""
    task = asyncio.create_task(_run(call, turn_id))
    _under_way.add(task)
    task.add_done_callback(_under_way.discard)
    return task


async def _run(call: Call, turn_id: str) -> Frame:
    request: CompletionRequest = call.data
    runtime, services, chat_id = call.runtime, call.runtime.app.services, f"openai-{turn_id}"
    *history, last = request.messages
    await services.resource(__name__, lambda: _without_leftovers(services, bool(runtime.cluster)))
    try:
        if history:
            await services.chat_store.append(chat_id, [_record(message, services) for message in history])
        ticket = await runtime.submit(
            chat_id,
            last.text,
            actor=request.model,
            mentions=False,
            attachments=last.images,
            metadata={"surface": "openai"},
            can_ask=False,
            private=True,
            message_id=turn_id,
            options={"llm_args": request.llm_args(), "schema": request.answer_schema()},
        )
        watcher = asyncio.create_task(_cancel_on_disconnect(call, chat_id))
        try:
            return await ticket.outcome
        finally:
            watcher.cancel()
    finally:
        await _delete(services, chat_id)


@asynccontextmanager
async def _without_leftovers(services: Services, is_shared: bool) -> AsyncIterator[None]:
    """Before a gateway's first request, delete the chats of those that a crash cut off."""
    for chat in await find_chats(services, prefix="openai-"):
        may_be_in_use = is_shared and time.time() - chat.updated_at < _LONGEST_STEP_SECONDS  # by another node
        if re.fullmatch(r"openai-[0-9a-f]{24}", chat.chat_id) and not may_be_in_use:
            await _delete(services, chat.chat_id)
    yield


async def _cancel_on_disconnect(call: Call, chat_id: str) -> None:
    while (await call.request.receive())["type"] != "http.disconnect":
        pass
    await call.runtime.cancel(chat_id)


def _record(message: ClientMessage, services: Services) -> ChatRecord:
    content: Any = services.secrets.redact(message.text)  # as the kernel does with all that it stores
    if images := [{"type": "image_url", "image_url": {"url": url}} for url in message.images]:
        content = [{"type": "text", "text": content}, *images] if content else images
    role = "system" if message.role == "developer" else message.role
    return {
        "llm_message": {"role": role, "content": clean_json(content)},
        "created_at": datetime.now(UTC).isoformat(),
        "turn_id": None,
        "is_summary": False,
        "metadata": {},
    }


async def _delete(services: Services, chat_id: str) -> None:
    store, chat_ids = services.chat_store, [chat_id]
    if not (records := await store.read(chat_id)):
        return
    # Listing every chat is slow, and only a tool can have started a subagent.
    if any(record["llm_message"].get("tool_calls") for record in records):
        chat_ids += [chat.chat_id for chat in await find_chats(services, prefix=chat_id + SUBCHAT)]
    for each in reversed(chat_ids):
        await services.erase_chat(each)
