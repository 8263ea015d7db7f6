"""What is sent to an actor, and what the sender gets back."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

from bos.core import AbortTurn, BosError, ConfigError, Envelope, OutputError, ProviderError

Mode: TypeAlias = Literal["queue", "steer", "interrupt"]

MAX_WAITING_IN_CHAT = 32
MAX_WAITING = 5000
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class Refusal(BosError):
    """The gateway will not do it. `status` is the HTTP status that says why."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {**_HEADERS.get(status, {}), **(headers or {})}

    @property
    def body(self) -> dict[str, Any]:
        """In OpenAI's shape, so that its clients show the message too."""
        status = self.status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": status}}


def status_of(error: BaseException) -> int:
    statuses = {ProviderError: 502, OutputError: 502, AbortTurn: 403, ConfigError: 400}
    known = (status for kind, status in statuses.items() if isinstance(error, kind))
    return error.status if isinstance(error, Refusal) else next(known, 500)


class Message(TypedDict):
    """Plain JSON, since it goes through the mail route. Its id becomes that of its turn."""

    id: str
    chat_id: str
    actor: str
    text: str
    attachments: list[str]
    mode: Mode
    metadata: dict[str, Any]
    can_ask: bool
    """Whether anyone is there to answer a request for approval."""
    channel: str | None
    """The channel that the answer goes to."""


def require_room(message: Message, waiting_in_chat: int, unfinished: int) -> None:
    if unfinished >= MAX_WAITING or (message["mode"] != "interrupt" and waiting_in_chat >= MAX_WAITING_IN_CHAT):
        raise Refusal(429, "Too many messages are waiting. Try again when some have been answered.")


def require_same_chat(message: Message, first: Message) -> None:
    if message["chat_id"] != first["chat_id"]:
        raise Refusal(409, f"The id {message['id']!r} is that of a message in another chat. Give each its own.")


def may_steer(message: Message, running: Message) -> bool:
    is_alike = (message["actor"], message["channel"]) == (running["actor"], running["channel"])
    return message["mode"] == "steer" and is_alike and not message["attachments"]


def interrupted() -> dict[str, Any]:
    return {"type": "error", "text": "Interrupted.", "status": 409, "cancelled": True}


@dataclass(eq=False, slots=True)
class Ticket:
    """An accepted message. Await its `outcome`."""

    message: Message
    outcome: asyncio.Future[dict[str, Any]] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    """The last frame of the message's turn: `turn_end` or `error`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """More for `Agent.run`. They are not in the mail, so they do not outlast a restart."""
    seq: int = 0
    """The last frame before its turn began."""
    cancelled: bool = False
    envelope: Envelope | None = None
    queued: asyncio.Future[None] | None = None
    decided: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once it has been queued or refused."""
    repeats: list["Ticket"] = field(default_factory=list)
    """Those that came with its id before it was answered."""
    is_replayed: bool = False
    """Its outcome is an earlier message's, and is not published again."""

    def settle(self, frame: dict[str, Any]) -> None:
        if not self.outcome.done():
            self.outcome.set_result(frame)
