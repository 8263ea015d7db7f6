"""An Anthropic Messages request."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from bos.core import Message
from bos.exts.providers._endpoint import Settings
from bos.exts.providers._history import CALL_MARK, fit_id, in_order, text_of
from bos.exts.providers._wire import Json, present

THINKING_TYPES = ("thinking", "redacted_thinking")

_MAX_TOKENS = 32_000  # the field is required, and every Claude 4 or later allows this much
_CALL_ID = "[a-zA-Z0-9_-]{1,64}"
_CACHED = {"cache_control": {"type": "ephemeral"}}
# Models up to 4.5 think within a budget. Later ones take an effort, and most of them refuse a budget.
_BUDGETED = re.compile(r"claude-(3|[a-z]+-4([-.][015])?($|[-@]\d{8}|-latest))")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_000}


def messages_request(
    messages: Sequence[Message],
    model: str,
    tools: list[Json] | None,
    tool_choice: str | None,
    effort: str | None,
    settings: Settings,
) -> Json:
    start = next((index for index, message in enumerate(messages) if message["role"] != "system"), len(messages))
    system = [block for message in messages[:start] for block in _blocks(message.get("content"))]
    declared = [_tool(tool["function"]) for tool in tools or ()]
    turns = _turns(messages[start:])
    for blocks in (system or declared, *(turns[at]["content"] for at in _cache_points(turns))):
        if blocks and blocks[-1].get("type") not in THINKING_TYPES:
            blocks[-1] |= _CACHED
    limit = settings.get("max_output_tokens", _MAX_TOKENS)
    return present(
        model=model,
        max_tokens=limit,
        stream=True,
        tools=declared or None,
        tool_choice={"type": tool_choice} if tools and tool_choice else None,
        system=system or None,
        messages=turns,
        temperature=settings.get("temperature"),
        **_thinking(model, effort, limit),
    )


def _cache_points(turns: list[Json]) -> list[int]:
    """At most three turns to mark. The cache is written only at a marker, and searched only 20 blocks back from one.

    A prompt loses its turn notes when its turn ends, so the reply before it is the last point that is sure to last.
    """
    users = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
    before_prompts = [at - 1 for at in users[1:] if turns[at]["content"][0]["type"] != "tool_result"]
    if before_prompts[-1:] == [users[-1] - 1]:  # a turn's first request, which reads what the last turn wrote
        return [*before_prompts[-2:], users[-1]]
    return [*before_prompts[-1:], *users[-2:]]


def _thinking(model: str, effort: str | None, limit: int) -> Json:
    if not effort:
        return {}
    if _BUDGETED.search(model):
        budget = max(min(_BUDGETS.get(effort, limit), limit * 3 // 4), 1024)  # the rest is for the answer
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if effort != "none" and budget < limit else {}
    if effort == "none":  # some models cannot stop thinking, and refuse a request to
        return {"output_config": {"effort": "low"}}
    return {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "low" if effort == "minimal" else effort},
    }


def _tool(function: Json) -> Json:
    return present(
        name=function["name"],
        description=function.get("description") or None,
        input_schema={"type": "object", **(function.get("parameters") or {})},
    )


def _turns(messages: Sequence[Message]) -> list[Json]:
    """Alternating turns that start with the user's. A later system message stays in place, as the user's text."""
    turns: list[Json] = [{"role": "user", "content": []}]
    for message in messages:
        role = "user"
        if message["role"] == "assistant":
            role, blocks = "assistant", _assistant_blocks(message)
            if not blocks:
                continue
        elif message["role"] == "tool":
            blocks = [_result(message)]
        else:
            blocks = _blocks(message.get("content"))
        if turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        if not turn["content"]:
            turn["content"] = _blocks("(no message)")
    return turns


def _blocks(content: Any) -> list[Json]:
    """Text and images. The API refuses a text block that is blank."""
    if not isinstance(content, list):
        return [{"type": "text", "text": content}] if content and not content.isspace() else []
    blocks = []
    for part in content:
        blocks += [_image(part["image_url"]["url"])] if part["type"] == "image_url" else _blocks(part.get("text"))
    return blocks


def _image(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.partition(",")
    media_type = header.removeprefix("data:").partition(";")[0]
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _result(message: Message) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": fit_id(message["tool_call_id"], _CALL_ID)}
    content = message.get("content")
    if blocks := _blocks(content):
        block["content"] = content if isinstance(content, str) else blocks
    return block


def _assistant_blocks(message: Message) -> list[Json]:
    if "tool_calls" not in message and "thinking_blocks" not in message:  # most of a long chat
        return _blocks(message.get("content"))
    if not (message.get("tool_calls") or text_of(message.get("content")).strip()):
        return []  # thinking alone is refused
    blocks = []
    for block, value in in_order(message):
        if block == CALL_MARK:
            blocks.append(_tool_use(value))
        elif block.get("type") in THINKING_TYPES:
            blocks.append(block)
        else:
            blocks += _blocks(value)
    return blocks


def _tool_use(call: Json) -> Json:
    try:
        arguments = orjson.loads(call["function"]["arguments"])
    except orjson.JSONDecodeError:
        arguments = None
    return {
        "type": "tool_use",
        "id": fit_id(call["id"], _CALL_ID),
        "name": call["function"]["name"],
        "input": arguments if isinstance(arguments, dict) else {},
    }
