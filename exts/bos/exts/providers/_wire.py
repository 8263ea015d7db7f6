"""One request and its streamed reply: the part that the three wire formats share."""

import json
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Protocol, TypeAlias

import orjson

from bos.core import CallStarted, LLMResponse, ProviderError, Reasoning, Services, Usage, merge_tables
from bos.exts.providers._endpoint import Endpoint
from bos.exts.providers._failures import StreamFailure, excerpt, interruption
from bos.exts.providers._http import send
from bos.exts.providers._sse import EventReader

Json: TypeAlias = dict[str, Any]
Piece: TypeAlias = str | Reasoning | CallStarted
Pieces: TypeAlias = Sequence[Piece]

PROGRESS: Pieces = ("",)
"""What an event with no text gives, to show that the model has not stalled."""

_KEEPALIVES = ("ping", "keepalive")


class Reply(Protocol):
    """Builds a response from the events of one wire format."""

    closed: bool
    """Whether the stream's last event has come."""

    def read(self, event: Json) -> Pieces:
        """Take in an event, and give its text. Raises `StreamFailure`."""

    def response(self) -> LLMResponse | None:
        """None unless the server said why the reply ended."""


async def exchange(
    services: Services,
    endpoint: Endpoint,
    path: str,
    request: Json,
    reply: Reply,
    headers: dict[str, str] | None = None,
) -> AsyncGenerator[Piece | LLMResponse, None]:
    """Yield the reply's text as it arrives, and then the reply. Without `headers`, the key is a bearer token."""
    if headers is None:
        headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    headers = {"content-type": "application/json", "accept": "text/event-stream", **headers}
    for name, value in endpoint.settings.get("extra_headers", {}).items():
        name = name.lower()
        is_list = name == "anthropic-beta" and name in headers
        headers[name] = f"{headers[name]},{value}" if is_list else value
    extra = endpoint.settings.get("extra_body")
    content = orjson.dumps(merge_tables(request, extra) if extra else request)

    reader = EventReader()
    unframed: list[bytes] | None = []  # the body so far, while it holds no event
    async with send(services, endpoint, path, headers, content) as body:
        while not reply.closed:
            chunk = await body.read()
            events = reader.end() if chunk is None else reader.feed(chunk)
            if events:
                unframed = None
            elif unframed is not None and chunk is not None:
                unframed.append(chunk)
            elif unframed:
                events = _whole_body(endpoint, b"".join(unframed))
            for data in events:
                for piece in _read(endpoint, reply, data):
                    yield piece
            if chunk is None:
                break
        else:
            await body.drain()
    if (response := reply.response()) is None:
        raise ProviderError(f"The reply from {endpoint.address.origin} ended before it was complete.", retryable=True)
    yield response


def _whole_body(endpoint: Endpoint, body: bytes) -> list[bytes]:
    """Some servers ignore `stream`, or send an error as plain JSON with status 200."""
    body = body.strip()
    if body.startswith(b"{"):
        return [body]
    if not body or body.startswith((b":", b"event:", b"retry:")):
        return []
    start = excerpt(body[:4096].decode(errors="replace"), endpoint.secrets)
    raise ProviderError(f"{endpoint.address.origin} did not answer with a model's reply: {start} {endpoint.url_advice}")


def _read(endpoint: Endpoint, reply: Reply, data: bytes) -> Pieces:
    if reply.closed or not data:
        return ()
    if data.startswith(b"[DONE]"):
        reply.closed = True
        return ()
    try:
        event = parse_json(data)
        if event.get("error") or "error" in (event.get("type"), event.get("object")):
            raise StreamFailure(event)
        return () if event.get("type") in _KEEPALIVES else reply.read(event)
    except StreamFailure as failure:
        raise interruption(endpoint, failure.args[0]) from None
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):  # not JSON, or of the wrong shape
        start = excerpt(data[:4096].decode(errors="replace"), endpoint.secrets)
        raise ProviderError(f"{endpoint.address.origin} sent a malformed event: {start}", retryable=True) from None


def parse_json(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # it refuses the half of a surrogate pair that ends a token, and broken UTF-8
        return json.loads(data.decode(errors="replace"), strict=False)


def string(value: Any) -> str:
    """A field of an event that holds text or null."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError("expected a string")


def token_usage(prompt: Any, completion: Any, **details: Any) -> Usage:
    """Counts in the kernel's names. A detail that is null or zero is left out."""
    prompt, completion = int(prompt or 0), int(completion or 0)
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    return usage | {name: int(count) for name, count in details.items() if count}


def present(**fields: Any) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
