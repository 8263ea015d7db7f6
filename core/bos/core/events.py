"""The one stream of events that every surface reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

from bos.core.llm import ToolCallRequest, Usage

EventType: TypeAlias = Literal[
    "turn_start",
    "text",
    "reasoning",
    "discard",
    "tool_pending",
    "reply",
    "tool_start",
    "tool_output",
    "tool_end",
    "subagent",
    "notice",
    "turn_end",
    "error",
]


class _LazyCost:
    """A field that may be given as a function, so that the price list loads only if someone reads it."""

    def __get__(self, result: object, owner: type) -> Any:
        cost = None if result is None else vars(result)["cost"]
        return cost() if callable(cost) else cost

    def __set__(self, result: object, cost: Any) -> None:
        vars(result)["cost"] = cost


@dataclass
class AgentResult:
    """A finished turn. `finish_reason` is "stop", "length", "content_filter" or "max_iterations"."""

    output: Any
    iterations: int
    usage: Usage
    turn_id: str
    finish_reason: str
    cost: float | None = cast(Any, _LazyCost())
    """In US dollars, or None if a model's price is unknown."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cost": self.cost}

    def as_json(self, chat_id: str) -> dict[str, Any]:
        fields = ("output", "iterations", "usage", "cost", "turn_id", "finish_reason")
        return {"chat_id": chat_id, **{key: getattr(self, key) for key in fields}}


@dataclass(slots=True)
class TurnEvent:
    """One thing that happened in a turn. `type` says which of the optional fields are set."""

    type: EventType
    chat_id: str
    turn_id: str
    agent: str
    text: str = ""
    call: ToolCallRequest | None = None
    failed: bool = False
    model: str | None = None
    usage: Usage | None = None
    result: AgentResult | None = None
    event: "TurnEvent | None" = None


EventHandler: TypeAlias = Callable[[TurnEvent], object]
