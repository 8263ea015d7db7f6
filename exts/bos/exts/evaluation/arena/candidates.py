"""Turns the outcome of a run into a candidate that outlasts its copy."""

from bisect import insort
from collections.abc import Mapping, Sequence
from typing import Literal

from bos.core import Request, Services
from bos.exts.evaluation.arena.rounds import Candidate, Change, Round, StoredVersion, Verdict, unfinished
from bos.exts.evaluation.arena.store import Rounds
from bos.exts.evaluation.contract import Score
from bos.exts.evaluation.isolation import FileChange, Outcome
from bos.exts.evaluation.isolation.changes import Version
from bos.exts.tools.contract import PathPolicy, is_protected, policy_for
from bos.sdk import charge_chat


def as_candidate(
    services: Services,
    round_id: str,
    kind: Literal["run", "merge", "stitch"],
    outcome: Outcome,
    scores: Mapping[str, Score],
) -> Candidate:
    """It stores the changed files, and blocks. `add` gives it a number."""
    verdicts = [
        Verdict(
            scorer=name,
            summary=each.summary,
            value=each.value,
            passed=each.passed,
            detail=each.detail,
            unit=each.unit,
            judged_by=each.judged_by,
        )
        for name, each in scores.items()
    ]
    policy = policy_for(services)
    return Candidate(
        id="",
        kind=kind,
        model=outcome.model,
        answer=outcome.answer,
        error=outcome.error,
        finish_reason=outcome.finish_reason,
        passed=not outcome.error
        and outcome.finish_reason == "stop"
        and all(v["passed"] is not False for v in verdicts),
        verdicts=verdicts,
        usage=outcome.usage,
        cost=outcome.cost,
        latency=round(outcome.latency, 3),
        refused_calls=[],
        changes=[_stored(services, policy, round_id, change) for change in outcome.changes],
    )


def add(round_: Round, candidate: Candidate, number: int | None = None) -> None:
    """By default, its number follows those of every run, finished or not."""
    candidates = round_["candidates"]
    candidate["id"] = str(number or len(candidates) + len(unfinished(round_)) + 1)
    insort(candidates, candidate, key=lambda each: int(each["id"]))


async def charge(services: Services, round_: Round, requests: Sequence[Request]) -> None:
    """The chat pays for every candidate, whichever is accepted."""
    due = [*(Request(*each) for each in round_["uncharged"]), *requests]
    if due and await services.chat_store.read(round_["chat_id"]):
        await charge_chat(services, round_["chat_id"], due)
        due = []
    round_["uncharged"] = due


def needs_consent(services: Services, policy: PathPolicy, path: str) -> bool:
    spelt = f"./{path}"  # a file may be named ~
    return is_protected(services, policy, spelt) or bool(policy.objection(spelt))


def _stored(services: Services, policy: PathPolicy, round_id: str, change: FileChange) -> Change:
    def kept(version: Version | None) -> StoredVersion | None:
        if version is None:
            return None
        digest = None if version.content is None else Rounds(services).keep(round_id, version.content)
        return StoredVersion(mode=version.mode, digest=digest)

    return Change(
        path=change.path,
        status=change.status,
        old=kept(change.old),
        new=kept(change.new),
        binary=change.is_binary,
        protected=needs_consent(services, policy, change.path),
        problem=change.problem,
        diff=change.diff(services.secrets.redact),
    )
