"""Runs a round: every candidate at once, each in its own copy."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from bos.core import (
    ApprovalRequest,
    Approver,
    BosError,
    ConfigError,
    Decision,
    Request,
    Services,
    clean_text,
    run_in_thread,
)
from bos.exts.evaluation.arena.candidates import add, as_candidate, charge
from bos.exts.evaluation.arena.options import SECTION, options_of, require_enabled
from bos.exts.evaluation.arena.rounds import SURFACE, VERSION, Round, unfinished
from bos.exts.evaluation.arena.selecting import auto_select
from bos.exts.evaluation.arena.store import Rounds
from bos.exts.evaluation.contract import Attempt, Score, pep_scorer, score
from bos.exts.evaluation.isolation import Outcome, Snapshot, Trial, copy_of, run_isolated, snapshot_of
from bos.sdk import check_chat_id, new_chat_id

MAX_CANDIDATES = 8
_WATCH_SECONDS = 0.25


async def run_round(
    services: Services,
    prompt: str,
    models: Sequence[str] = (),
    *,
    verify: str | None = None,
    judge: str | None = None,
    chat_id: str | None = None,
    agent: str | None = None,
    approve: Approver | None = None,
    report: Callable[[str], None] = lambda line: None,
) -> Round:
    """The chat may be new. It is given the prompt only when a candidate is accepted."""
    options, rounds = options_of(services), Rounds(services)
    prompt, models, verify = clean_text(prompt), list(models or options["models"]), verify or options["verify"]
    chat_id = new_chat_id() if chat_id is None else clean_text(chat_id)
    scorers: dict[str, dict[str, Any]] = {"Command": {"command": verify}} if verify else {}
    scorers |= {name: {} for name in options["scorers"] if name not in scorers}
    scorers |= {"Judge": {"model": judge}} if judge else {}
    _check(services, prompt, models, chat_id, scorers)
    round_ = Round(
        version=VERSION,
        id=os.urandom(4).hex(),
        created_at=datetime.now(UTC).isoformat(),
        status="running",
        workspace=str(services.workspace),
        chat_id=chat_id,
        agent=services.agents.agent(agent).name,
        prompt=services.secrets.redact(prompt),
        models=models,
        verify=services.secrets.redact(verify) or None,
        candidates=[],
        accepted=None,
        auto_select=None,
        uncharged=[],
    )
    records = await services.chat_store.read(chat_id)
    trial = Trial(prompt, agent=agent, records=records, chat_id=chat_id, surface=SURFACE, timeout=options["timeout"])
    async with snapshot_of(services) as snapshot:
        with rounds.running(round_):
            report(f"Round {round_['id']}: {', '.join(models)}")
            contest = _Contest(services, round_["id"], snapshot, trial, scorers, approve, asyncio.Lock(), report, [])
            ending: Literal["open", "interrupted"] = "interrupted"
            try:
                await contest.run(models)
                ending = "open"
            finally:
                async with rounds.changing(round_["id"]) as round_:
                    round_["status"] = ending if round_["status"] == "running" else round_["status"]
                    await charge(services, round_, contest.requests)
    return await auto_select(services, round_)


def _check(services: Services, prompt: str, models: Sequence[str], chat_id: str, scorers: Mapping[str, Any]) -> None:
    require_enabled(services)
    if not prompt.strip():
        raise ConfigError("The prompt is empty. Give one.")
    if not 0 < len(models) <= MAX_CANDIDATES or not all(each.strip() for each in models):
        raise ConfigError(f"Name 1 to {MAX_CANDIDATES} models, each with --model, or as `models` in [{SECTION}].")
    check_chat_id(chat_id)
    for name in scorers:  # before anything is spent
        services.registry.bind(services.registry.get(pep_scorer.name, name))


@dataclass
class _Contest:
    services: Services
    round_id: str
    snapshot: Snapshot
    trial: Trial
    scorers: Mapping[str, Mapping[str, Any]]
    approve: Approver | None
    one_question: asyncio.Lock
    report: Callable[[str], None]
    requests: list[Request]
    """Those that the stored round does not have yet."""

    async def run(self, models: Sequence[str]) -> None:
        """Until all have ended, or any process accepts one or dismisses the round."""
        tasks = [asyncio.create_task(self._enter(number, model)) for number, model in enumerate(models, 1)]
        try:
            while (await asyncio.wait(tasks, timeout=_WATCH_SECONDS))[1]:
                if Rounds(self.services).get(self.round_id)["status"] != "running":
                    break
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled():
                task.result()

    async def _enter(self, number: int, model: str) -> None:
        services, refused = self.services, list[str]()

        async def approve(request: ApprovalRequest) -> Decision | bool | None:
            async with self.one_question:
                decision = await self.approve(request) if self.approve else None
            if decision in (None, False, "deny"):
                refused.append(request.call.name)
            return decision

        outcome, scores = Outcome(model), dict[str, Score]()
        try:
            async with copy_of(self.snapshot, options_of(services)["copy_ignored"]) as copy:
                try:
                    await run_isolated(services, copy, replace(self.trial, model=model, approve=approve), outcome)
                finally:
                    self.requests += outcome.requests
                attempt = Attempt(str(self.trial.prompt), outcome, copy)
                for name, settings in () if outcome.error else self.scorers.items():
                    scores[name] = await score(services, name, attempt, **settings)
        except (BosError, OSError) as error:
            outcome.error = str(error)
        candidate = await run_in_thread(as_candidate, services, self.round_id, "run", outcome, scores)
        candidate["refused_calls"] = refused
        async with Rounds(services).changing(self.round_id) as round_:  # at once, so that it outlasts this process
            add(round_, candidate, number)
            round_["uncharged"] += self.requests
            self.requests.clear()
        line = f"{model} {'failed' if outcome.error else 'finished'} after {outcome.latency:.1f} s"
        if unfinished(round_) and not outcome.error:
            line += f". To end the round with it: boscli arena accept {self.round_id} {number}"
        if not self.one_question.locked():  # the line could be taken for part of the question
            self.report(line)
