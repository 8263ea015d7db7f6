"""Anthropic Messages: `anthropic/...`."""

from contextlib import aclosing
from typing import Unpack

from bos.core import Message, Notice, ProviderError, ProviderStream, Services, ep_provider
from bos.exts.providers._anthropic_reply import MessagesReply
from bos.exts.providers._anthropic_request import THINKING_TYPES, messages_request
from bos.exts.providers._endpoint import Settings, Vendor, locate
from bos.exts.providers._wire import Json, exchange

_VENDOR = Vendor(
    "anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", example_model="claude-sonnet-5"
)
_BINDING_BETA = "thinking-binding-controls-2026-08-01"


@ep_provider(description="Anthropic, through Messages.", needs_output_limit=True, **_VENDOR.registration())
async def anthropic(
    messages: list[Message],
    model: str,
    *,
    services: Services,
    tools: list[Json] | None = None,
    tool_choice: str | None = None,
    response_format: Json | None = None,  # not sent: the API takes only a subset of JSON Schema
    reasoning_effort: str | None = None,
    **settings: Unpack[Settings],
) -> ProviderStream:
    endpoint = locate(_VENDOR, services, settings)
    path = "/messages" if endpoint.address.base.endswith("/v1") else "/v1/messages"
    headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": endpoint.key} if endpoint.key else {})
    request = messages_request(messages, model, tools, tool_choice, reasoning_effort, settings)
    for may_repair in (True, False):
        try:
            async with aclosing(exchange(services, endpoint, path, request, MessagesReply(), headers)) as stream:
                async for piece in stream:
                    yield piece
            return
        except ProviderError as error:
            # Stored thinking that the server no longer accepts would otherwise end this chat for good.
            if not (may_repair and error.status == 400):
                raise
            if "bound to a different conversation" in str(error):
                _allow_dropping(request, headers)
            elif "`thinking`" in str(error) and "messages." in str(error):
                _drop_thinking(request)
                yield Notice("Anthropic refused this chat's earlier thinking. Sending the chat without it.")
            else:
                raise


def _allow_dropping(request: Json, headers: dict[str, str]) -> None:
    """Newer models sign thinking together with all that came before it. Let the server drop the stale blocks."""
    binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    request["thinking"] = request.get("thinking", {"type": "adaptive"}) | binding
    headers["anthropic-beta"] = _BINDING_BETA


def _drop_thinking(request: Json) -> None:
    for turn in request["messages"]:
        turn["content"] = [block for block in turn["content"] if block["type"] not in THINKING_TYPES]
    if request.get("thinking", {}).get("type") == "enabled":  # with a budget, a tool round must start with thinking
        del request["thinking"]
