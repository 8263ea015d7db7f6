"""What a round is. It is plain JSON, the same in the store and on every surface."""

import shlex
from typing import Literal, TypedDict

from bos.core import ConfigError, Request, Usage, did_you_mean
from bos.exts.tools.contract import ConflictError

VERSION = 1
SURFACE = "arena"


class UnknownRound(ConfigError):
    pass


class StoredVersion(TypedDict):
    mode: int
    digest: str | None
    """None if the content was too large to keep."""


class Change(TypedDict):
    path: str
    status: Literal["added", "changed", "removed"]
    old: StoredVersion | None
    new: StoredVersion | None
    binary: bool
    protected: bool
    problem: str | None
    """Why it cannot be applied."""
    diff: str


class Verdict(TypedDict):
    scorer: str
    summary: str
    value: float | None
    passed: bool | None
    detail: str
    unit: str
    judged_by: str | None


class Candidate(TypedDict):
    id: str
    kind: Literal["run", "merge", "stitch"]
    model: str
    answer: str
    error: str | None
    finish_reason: str
    passed: bool
    """It finished its answer, and no scorer failed it."""
    verdicts: list[Verdict]
    usage: Usage
    cost: float | None
    latency: float
    refused_calls: list[str]
    changes: list[Change]


class Round(TypedDict):
    version: int
    id: str
    created_at: str
    status: Literal["running", "interrupted", "open", "accepted", "dismissed"]
    workspace: str
    chat_id: str
    agent: str
    prompt: str
    models: list[str]
    verify: str | None
    candidates: list[Candidate]
    """Those that have ended, by number. A run's number is its model's place in `models`."""
    accepted: str | None
    auto_select: str | None
    """What the policy did, in words."""
    uncharged: list[Request]
    """What was spent, and the chat has not paid for yet."""


def unfinished(round_: Round) -> dict[str, str]:
    """The model of each run that has not ended, by its number."""
    ended = {each["id"] for each in round_["candidates"]}
    return {str(at): model for at, model in enumerate(round_["models"], 1) if str(at) not in ended}


def is_undecided(round_: Round) -> bool:
    return round_["status"] not in ("accepted", "dismissed")


def candidate_of(round_: Round, name: str | int) -> Candidate:
    """By its number, or by its model if only one has that."""
    candidates, name = round_["candidates"], str(name)
    found = [each for each in candidates if name == each["id"]] or [e for e in candidates if name == e["model"]]
    if not found and name in (*(waiting := unfinished(round_)), *waiting.values()):
        advice = "Wait for it, or take another." if round_["status"] == "running" else "Take another."
        raise ConflictError(
            f"Candidate {name} has not finished, and round {round_['id']} is {round_['status']}. {advice}"
        )
    if len(found) != 1:
        choices = ", ".join(f"{each['id']} ({each['model']})" for each in candidates) or "none"
        raise ConfigError(f"{name!r} is not one candidate of round {round_['id']}. Give a number: it has {choices}.")
    return found[0]


def change_of(candidate: Candidate, path: str) -> Change:
    changes = {each["path"]: each for each in candidate["changes"]}
    if not (change := changes.get(path.removeprefix("./"))):
        raise ConfigError(f"Candidate {candidate['id']} did not change {path!r}.{did_you_mean(path, changes)}")
    return change


def undo_advice(round_: Round) -> str:
    """Empty if no file was changed. It names the chat, or the command would undo whichever changed a file last."""
    if not (round_["accepted"] and candidate_of(round_, round_["accepted"])["changes"]):
        return ""
    return f"To take the changes back: boscli chats undo {shlex.quote(round_['chat_id'])}"


def require_undecided(round_: Round) -> None:
    if not is_undecided(round_):
        raise ConflictError(f"Round {round_['id']} is {round_['status']}. {undo_advice(round_) or 'Start another.'}")
