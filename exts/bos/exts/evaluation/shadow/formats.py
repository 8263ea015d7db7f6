"""What is stored of a real turn, and of each replay of it."""

from collections.abc import Iterable
from typing import Any, Literal, NotRequired, TypedDict

VERSION = 1
ORIGINAL = "original"
"""What reports call the real turn. No variant has this name."""


class Variant(TypedDict, total=False):
    name: str
    model: str
    prompt_prefix: str
    agent: str


class Call(TypedDict):
    name: str
    arguments: dict[str, Any]
    result: str
    failed: bool


class History(TypedDict):
    """The earlier messages stay in the chat's store. A copy in each capture would grow with the square of the chat."""

    records: int
    last_created_at: str | None


class Capture(TypedDict):
    v: int
    id: str
    chat_id: str
    turn_id: str
    started_at: float
    workspace: str
    agent: str
    """The name that the app knows the agent by."""
    actor: str
    """Its identity in the chat: the same name, or an actor's."""
    model: str
    task_class: str
    variants: list[str]
    replayable: bool
    reason: str | None
    """Why it is not replayable."""
    prompt: str | list[dict[str, Any]]
    history: History
    calls: list[Call]
    files_before: dict[str, str | None]
    """By path in the workspace. None is a file that did not exist."""
    files_after: dict[str, str | None]
    answer: str
    requests: list[tuple[str, dict[str, int]]]
    seconds: float
    """Without the time in tools, which a replay mostly skips."""


class Score(TypedDict):
    scorer: str
    value: float | None
    unit: str
    """Empty for quality."""
    judged_by: str | None
    summary: str
    detail: str


class Side(TypedDict):
    """How the real turn, or a replay of it, did."""

    model: str
    answer: str
    cost: float | None
    seconds: float
    quality: float | None
    """From 0 to 1."""
    model_judged: bool
    """Whether a model's judgement is part of `quality`."""
    scores: list[Score]


class Scorecard(TypedDict):
    v: int
    id: str
    capture_id: str
    variant: Variant
    scoring: Any
    """The settings that it was scored with."""
    created_at: float
    status: Literal["scored", "inconclusive", "failed"]
    reason: str | None
    missing_files: list[str]
    recorded_calls: list[str]
    refused_calls: list[str]
    cut_short: NotRequired[str]
    """The limit that ended the replay, such as `max_iterations`."""
    original: Side | None
    replay: Side | None


def judges_of(sides: Iterable[Side]) -> list[str]:
    return sorted({judge for side in sides for score in side["scores"] if (judge := score["judged_by"])})


def prompt_text(prompt: str | list[dict[str, Any]]) -> str:
    return prompt if isinstance(prompt, str) else "\n\n".join(part["text"] for part in prompt if "text" in part)
