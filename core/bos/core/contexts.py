"""What a turn shows to interceptors, plugins and tools."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from bos.core.approval import ApprovalRequest, obtain_approval
from bos.core.errors import BosError, ToolError
from bos.core.events import EventHandler, EventType, TurnEvent
from bos.core.llm import LLMResponse, Message, ToolCallRequest, Usage
from bos.core.spending import Spending
from bos.core.text import clean_json

if TYPE_CHECKING:
    from bos.core.agent.spec import AgentSpec
    from bos.core.contract import ChatRecord
    from bos.core.extensions.modules import Extension
    from bos.core.services import Services

Stage: TypeAlias = Literal[
    "prepare", "before_llm", "after_llm", "before_tool", "after_tool", "final_response", "max_iteration", "error"
]
_BOUNDARIES = frozenset({"turn_start", "turn_end", "error"})


@dataclass(slots=True)
class TurnContext:
    """The state of a turn. An interceptor changes the turn by changing it."""

    services: Services
    spec: AgentSpec
    chat_id: str
    turn_id: str
    model: str
    prompt: str | list[dict[str, Any]]
    parent: TurnContext | None = None
    """The turn that delegated this one."""
    is_repeatable: bool = False
    """Whether the caller chose `turn_id`, and so may be running the turn again."""
    is_steered: bool = False
    """Whether another message has joined the turn."""
    system_prompt: str = ""
    messages: list[Message] = field(default_factory=list)
    tokens: int = 0
    """An estimate of the size of `messages` and `notes`."""
    notes: str = ""
    """The plugins' turn notes, wrapped. They open the prompt in each request, and in `messages` at `before_llm`."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    iteration: int = 0
    spending: Spending = field(default_factory=Spending)
    metadata: dict[str, Any] = field(default_factory=dict)
    earlier_records: Sequence[ChatRecord] = ()
    """The whole stored chat, as it was before this turn."""
    state: dict[str, Any] = field(default_factory=dict)
    """The chat's saved values. Change them with `save_state`."""
    response: LLMResponse | None = None
    tool_call: ToolCallRequest | None = None
    tool: Extension | None = None
    tool_result: str | None = None
    awaits_approval: bool = False
    output: str | None = None
    error: BaseException | None = None
    handlers: list[EventHandler] = field(default_factory=list, repr=False)
    on_boundary: Callable[..., object] | None = field(default=None, repr=False)
    """The hook `bos_run_event`. It is no handler, or every other event would have to be made too."""
    store_state: Callable[[dict[str, Any]], Awaitable[object]] | None = field(default=None, repr=False)

    def __copy__(self) -> TurnContext:
        return TurnContext(*_fields_of(self))  # each tool call gets one, and the general way is slow

    @property
    def agent_name(self) -> str:
        return self.spec.agent_name

    @property
    def usage(self) -> Usage:
        return self.spending.usage

    @property
    def root(self) -> TurnContext:
        """The user's own turn: this one, or the one that it was delegated from."""
        return self.parent.root if self.parent else self

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    def has_tool(self, name: str) -> bool:
        return name in [tool["function"]["name"] for tool in self.tools]

    async def save_state(self, key: str, value: Any) -> None:
        """Keep JSON with the chat, in its store. It outlasts restarts and summaries, and the model does not see it."""
        if self.store_state is None:
            raise BosError(f"The state {key!r} cannot be saved, because the turn is not running.")
        value = self.services.secrets.masked_text(clean_json(value))
        await self.store_state({key: value})
        self.state[key] = value

    def emit(self, kind: EventType, text: str = "", **fields: Any) -> None:
        last = self.on_boundary if kind in _BOUNDARIES else None
        if self.handlers or last:
            event = TurnEvent(kind, self.chat_id, self.turn_id, self.spec.agent_name, text, **fields)
            for handler in self.handlers:
                handler(event)
            if last:
                last(event=event, turn=self)

    def deny(self, reason: str) -> None:
        """At `before_tool`: skip this call, and tell the model why."""
        self.fail_call(ToolError(f"the call was denied: {reason}"))

    def fail_call(self, error: Exception) -> None:
        self.error, self.tool_result = error, f"Error: {error}"


_fields_of = attrgetter(*TurnContext.__dataclass_fields__)


@dataclass(slots=True)
class ToolContext:
    """Given to a tool that has a parameter of this type."""

    turn: TurnContext
    call: ToolCallRequest
    timer: asyncio.Timeout | None = None
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop, init=False)
    _thread: int = field(default_factory=threading.get_ident, init=False)
    _questions: list[Future[None]] = field(default_factory=list, init=False)
    _has_ended: bool = field(default=False, init=False)

    @property
    def services(self) -> Services:
        return self.turn.services

    @property
    def workspace(self) -> Path:
        """The folder that relative paths start from."""
        return self.turn.services.workspace

    @property
    def chat_id(self) -> str:
        return self.turn.chat_id

    @property
    def agent_name(self) -> str:
        return self.turn.agent_name

    def progress(self, text: str) -> None:
        """Show the user output while the call runs. Give whole lines, so that no secret is cut in two."""
        show = partial(self.turn.emit, "tool_output", self.services.secrets.redact(text), call=self.call)
        if threading.get_ident() == self._thread:
            show()
        else:
            self._loop.call_soon_threadsafe(show)

    def require_approval(self, reason: str, *, detail: str = "", protected: bool = False) -> Awaitable[None]:
        """Raises `ToolError` unless this call is allowed. Await it; in a tool that is not async, just call it."""
        asking = self._ask(reason, detail, protected)
        if threading.get_ident() == self._thread:
            return asking
        answer = asyncio.run_coroutine_threadsafe(asking, self._loop)
        self._questions.append(answer)
        answer.result()
        return _Done()

    def withdraw_questions(self) -> None:
        """A thread outlives its cancelled call, and must not be approved afterwards."""
        self._has_ended = True
        for question in self._questions:
            question.cancel()

    async def _ask(self, reason: str, detail: str, protected: bool) -> None:
        if self._has_ended:
            raise ToolError("the call has ended, so it cannot be approved.")
        # The time that a person takes to answer does not count against the tool.
        clock = asyncio.get_running_loop().time
        asked_at, deadline = clock(), self.timer.when() if self.timer else None
        if self.timer:
            self.timer.reschedule(None)
        try:
            # Not by shape: a model could dress up code as a token, to keep it from the approver's eyes.
            detail = self.services.secrets.redact_known(detail)
            self.turn.awaits_approval = True
            await obtain_approval(ApprovalRequest(self.call, reason, detail, protected, self.turn))
            self.turn.awaits_approval = False
        except ToolError:
            self.turn.awaits_approval = False
            raise
        finally:
            if self.timer and deadline and not self._has_ended:
                self.timer.reschedule(deadline + clock() - asked_at)


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()
