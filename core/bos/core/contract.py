"""The ten core extension points, and what an implementation of each must provide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypedDict

from bos.core.approval import Decision
from bos.core.contexts import Stage, TurnContext
from bos.core.errors import ExtensionError, did_you_mean
from bos.core.extensions.points import ExtensionPoint
from bos.core.extensions.tools import ToolRegistry
from bos.core.llm import Message
from bos.core.services import Services

PluginServices = Services


SUBCHAT = "--sub-"
"""A subagent's chat has its parent's id, then this, then a part of its own."""


class ChatRecord(TypedDict):
    """One stored message. It is plain JSON, and nobody changes it once it is stored."""

    llm_message: Message
    created_at: str
    turn_id: str | None
    is_summary: bool
    metadata: dict[str, Any]


class ChatInfo(NamedTuple):
    """A row of `ChatStore.list_chats`."""

    chat_id: str
    updated_at: float
    """Seconds since the epoch."""


class ChatStore(Protocol):
    """Keeps records in order. The kernel assembles the context from them."""

    async def read(self, chat_id: str) -> Sequence[ChatRecord]:
        """Every record, oldest first; none for an unknown chat."""

    async def append(self, chat_id: str, records: Sequence[ChatRecord]) -> None: ...

    async def list_chats(self) -> Sequence[ChatInfo]:
        """Every chat that has a record, in any order."""

    async def delete(self, chat_id: str) -> None: ...

    def lock(self, chat_id: str) -> AbstractAsyncContextManager[object]:
        """Optional. Held for a whole turn: keep other processes out, and make the records durable on exit.

        The kernel already runs one turn of a chat at a time within an app.
        """
        return nullcontext()


class Consolidator(Protocol):
    """Summarises a chat that has grown too long."""

    async def consolidate(self, messages: Sequence[Message], *, model: str, max_tokens: int) -> str:
        """Summarise `messages`. `model` is the agent's, and `max_tokens` its context budget."""


class Envelope(NamedTuple):
    """One piece of mail."""

    sender: str
    recipient: str
    content: Any
    """Plain JSON."""
    chat_id: str | None = None
    id: str = ""
    """Set by the route on delivery."""


class MailBox(Protocol):
    """One address of a `MailRoute`."""

    address: str
    peer: str | None

    async def send(self, content: Any, *, chat_id: str | None = None, recipient: str | None = None) -> None:
        """Send plain JSON to `recipient`, or else to the peer. With neither, raise `ExtensionError`."""

    async def receive(self) -> Envelope:
        """Wait for the next envelope. One that is never acknowledged comes again after a restart."""

    async def acknowledge(self, envelope: Envelope) -> None: ...


class MailRoute(ABC):
    """Carries mail between addresses. A subclass inherits `bind`, and writes the rest."""

    def bind(self, address: str, peer: str | None = None) -> MailBox:
        """Inherited. The mailbox of `address`. What it sends goes to `peer`, unless it names a recipient."""
        return _BoundMailBox(self, address, peer)

    @abstractmethod
    async def deliver(self, envelope: Envelope) -> None:
        """Keep the envelope for its recipient, under a new `id`."""

    @abstractmethod
    async def receive(self, address: str) -> Envelope:
        """Wait for the address's next envelope. Each goes to one receiver, in order."""

    @abstractmethod
    async def acknowledge(self, address: str, envelope: Envelope) -> None:
        """Drop the envelope. Until then, a durable route gives it again after a restart."""


class _BoundMailBox:
    def __init__(self, route: MailRoute, address: str, peer: str | None) -> None:
        self._route, self.address, self.peer = route, address, peer

    async def send(self, content: Any, *, chat_id: str | None = None, recipient: str | None = None) -> None:
        if (recipient := self.peer if recipient is None else recipient) is None:
            raise ExtensionError(f"The mailbox {self.address!r} has no peer. Name a recipient, or bind it with a peer.")
        await self._route.deliver(Envelope(self.address, recipient, content, chat_id))

    async def receive(self) -> Envelope:
        return await self._route.receive(self.address)

    async def acknowledge(self, envelope: Envelope) -> None:
        await self._route.acknowledge(self.address, envelope)


class JobRunner(ABC):
    """Runs work off a turn's path. One whose jobs outlast the process is a `JobQueue`."""

    @cached_property
    def handlers(self) -> dict[str, Callable[[Any], Awaitable[object]]]:
        return {}

    def register(self, kind: str, handler: Callable[[Any], Awaitable[object]]) -> None:
        """Inherited. Put `handler` in `self.handlers`. It is given the payload of each job of this kind."""
        self.handlers[kind] = handler

    async def submit(self, kind: str, payload: Any = None) -> str:
        """Inherited. Start a job of a registered kind, and return its id. `payload` is plain JSON."""
        if kind not in self.handlers:
            hint = did_you_mean(kind, self.handlers) or " Call register() first."
            raise ExtensionError(f"No handler is registered for {kind!r} jobs.{hint}")
        return await self.start_job(kind, payload)

    @abstractmethod
    async def start_job(self, kind: str, payload: Any) -> str:
        """For `submit`: have `self.handlers[kind]` run, without waiting for it, and return a new id."""

    @abstractmethod
    async def drain(self) -> None:
        """Wait until every submitted job has ended."""


class ChannelMailBox(MailBox, Protocol):
    """What the gateway gives a channel. Beside text, `send` takes a table of `text` and, optionally, `attachments`
    (paths from `save_file`), `requester`, `mode`, and an `id` by which a repeat is known. An envelope's `sender` is
    the actor that answered."""

    def events(self) -> AsyncIterator[dict[str, Any]]:
        """The live frames of this channel's chats. While a channel reads them, approvals wait for its `decide`."""

    def decide(self, chat_id: str, approval_id: str, decision: Decision) -> bool:
        """Answer an `approval` frame. False if it is no longer open in that chat."""

    async def cancel(self, chat_id: str) -> bool:
        """Stop the chat's turn, and drop its waiting messages."""

    async def save_file(self, name: str, content: bytes) -> str:
        """Keep a file to attach, and return its path. Raises `BosError` if it is too large."""

    def report(self, problem: str | None) -> None:
        """Show a problem that the channel is riding out in `boscli gateway status`; None clears it."""


class Channel(Protocol):
    """A bridge between a chat app and an actor."""

    async def run(self, mailbox: ChannelMailBox) -> None:
        """Until cancelled: send each incoming text with its conversation's chat id, and show each answer.

        The mailbox's peer is the actor. An answer has the same chat id; acknowledge it once it is shown.
        """


class TurnInterceptor(Protocol):
    """Watches, changes or stops a turn."""

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        """Called at every stage, or only at those in the object's `stages`, if it has that attribute."""


class AgentPlugin:
    """What a plugin adds to one agent. A subclass overrides only what it needs."""

    def register_tools(self, registry: ToolRegistry) -> None:
        """Use `registry` as a decorator, like `ep_tool`."""

    async def get_system_prompt_section(self, context: TurnContext) -> str | None:
        return None

    async def get_summary_section(self, context: TurnContext) -> str | None:
        """Optional in any class. Text that joins a long chat's summary word for word, such as a list of tasks."""
        return None

    async def get_turn_note(self, context: TurnContext) -> str | None:
        """Optional in any class. Data that joins this turn's prompt in what is sent, and is never stored."""
        return None

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return ()


class HarnessPlugin:
    """The part of a plugin that an app has one of. A subclass overrides only what it needs."""

    def default_config(self) -> Mapping[str, Any]:
        return {}

    async def setup(self, services: Services) -> None:
        """Runs once, before the first agent that uses the plugin."""

    def validate_config(self, config: Mapping[str, Any]) -> None:
        """Raise `ValueError` to refuse an agent's `plugin-bindings` table."""

    def bind(self, config: Mapping[str, Any]) -> AgentPlugin | Awaitable[AgentPlugin]:
        """Runs once for each agent. It may be async."""
        return self if isinstance(self, AgentPlugin) else AgentPlugin()

    async def teardown(self) -> None:
        """Runs when the app closes, in the reverse order of `setup`."""


def _methods(contract: type, *, optional: Sequence[str] = ()) -> list[str]:
    public = [name for name, member in vars(contract).items() if callable(member) and name[0] != "_"]
    return [name for name in public if name not in optional]


AGENT_PLUGIN_METHODS = _methods(AgentPlugin, optional=["get_summary_section", "get_turn_note"])

ep_tool = ToolRegistry("ep_tool", "Functions that a model can call.")
ep_provider = ExtensionPoint(
    "ep_provider",
    "Model back ends, chosen by the prefix of a model string.",
    supplied=["messages", "tools", "tool_choice", "response_format"],
)
ep_agent = ExtensionPoint("ep_agent", "Functions that return an agent's table.")
ep_chat_store = ExtensionPoint("ep_chat_store", "Where chats are kept.", methods=_methods(ChatStore, optional=["lock"]))
ep_consolidator = ExtensionPoint("ep_consolidator", "Summarisers of long chats.", methods=_methods(Consolidator))
ep_mail_route = ExtensionPoint(
    "ep_mail_route",
    "Carriers of mail between addresses.",
    methods=_methods(MailRoute, optional=["receive", "acknowledge"]),
)
ep_job_runner = ExtensionPoint(
    "ep_job_runner", "Runners of background work.", methods=_methods(JobRunner, optional=["start_job"])
)
ep_turn_interceptor = ExtensionPoint(
    "ep_turn_interceptor",
    "Code that watches, changes or stops a turn.",
    methods=_methods(TurnInterceptor),
    supplied=["stage", "context"],
)
ep_channel = ExtensionPoint("ep_channel", "Bridges between a chat app and an actor.", methods=_methods(Channel))
ep_plugin = ExtensionPoint(
    "ep_plugin", "Bundles of tools, prompt sections and interceptors.", methods=_methods(HarnessPlugin)
)
