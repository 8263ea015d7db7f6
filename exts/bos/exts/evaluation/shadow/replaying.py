"""Replays a capture with a variant, and scores it beside the original."""

import os
import time
from collections.abc import AsyncIterator, Sequence
from statistics import fmean
from typing import Any

from bos.core import BosError, ChatRecord, ConfigError, Request, Services, TurnEvent, run_in_thread, value_at
from bos.exts.evaluation.contract import Attempt, score
from bos.exts.evaluation.isolation import Copy, Outcome, Trial, run_isolated
from bos.exts.evaluation.shadow.captures import id_in
from bos.exts.evaluation.shadow.formats import VERSION, Capture, Score, Scorecard, Side, Variant, prompt_text
from bos.exts.evaluation.shadow.options import SECTION, options_of, require_sound, variant_named
from bos.exts.evaluation.shadow.playback import MAX_NOTED, Playback
from bos.exts.evaluation.shadow.stage import Stage, stage_of
from bos.exts.evaluation.shadow.storage import Store
from bos.exts.evaluation.shadow.timing import Stopwatch
from bos.sdk import BosApp

SURFACE = "shadow"
_INSTRUCTIONS = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD")
_MAX_ANSWER = 100_000


def scoring_of(services: Services) -> dict[str, Any]:
    tables = services.registry.tables.get("pep_scorer", {})
    return {name: services.secrets.masked(tables.get(name, {})) for name in options_of(services).scorers}


def is_settled(cards: Sequence[Scorecard], variant: Variant, scoring: Any) -> bool:
    """Whether replaying again would tell nothing new."""
    return any(
        (card["variant"], card["scoring"]) == (variant, scoring) and card["status"] != "failed" for card in cards
    )


async def replay_each(
    services: Services, capture_ids: Sequence[str], variant_names: Sequence[str], *, again: bool = False
) -> AsyncIterator[Scorecard]:
    """By default every capture, oldest first, with every variant. All names are checked before anything is spent."""
    store, options = Store(services), options_of(services)
    if not (variants := [variant_named(services, each) for each in variant_names] or options.variants):
        raise ConfigError(f"There are no variants to replay with. Add one to [[{SECTION}.variants]].")
    require_sound(services)
    store.sweep(options.retention_days)
    names = [store.name_of(each) for each in capture_ids]
    for capture in map(store.require, names):
        if not capture["replayable"]:
            raise BosError(f"{capture['id']} is not replayable: {capture['reason']}. Choose another.")
    for name in names or store.names()[::-1]:
        for variant in variants:
            if card := await replay(services, name, variant, again=again):
                yield card


async def replay(services: Services, name: str, variant: Variant, *, again: bool = False) -> Scorecard | None:
    """`name` is the capture's, as `Store.names` gives it. None if there was nothing to do."""
    store, scoring = Store(services), scoring_of(services)
    async with (file := store.scorecard_file(id_in(name))).lock():
        capture, cards = await run_in_thread(store.read, name), await store.scorecards(id_in(name))
        if not (capture and capture["replayable"]) or (is_settled(cards, variant, scoring) and not again):
            return None
        card = Scorecard(
            v=VERSION,
            id=f"{capture['id']}.{variant['name']}",
            capture_id=capture["id"],
            variant=variant,
            scoring=scoring,
            created_at=time.time(),
            status="failed",
            reason=None,
            missing_files=[],
            recorded_calls=[],
            refused_calls=[],
            original=None,
            replay=None,
        )
        # One judgement of the original serves every variant, so that they are measured against the same mark.
        marked = (each["original"] for each in cards if each["scoring"] == scoring and each["status"] == "scored")
        try:
            await _fill(card, services, capture, None if again else next(marked, None))
        except BosError as error:
            card["reason"] = services.secrets.redact(str(error))
        if not store.has(name):  # it was deleted meanwhile
            store.remove([name])
            return None
        file.append([card])
        return card


async def _fill(card: Scorecard, services: Services, capture: Capture, original: Side | None) -> None:
    records = await _earlier_records(services, capture)
    async with stage_of(services, capture) as stage:
        playback = Playback(stage)
        named = services.sections.get("options.context_paths", _INSTRUCTIONS)
        playback.note_missing(stage.lacking_of(os.path.normpath(each) for each in named if not os.path.isabs(each)))
        async with stage.copy() as copy:
            clock = _TurnClock()
            outcome = await run_isolated(
                services, copy, _trial(services, capture, card["variant"], records, playback, clock)
            )
            card["missing_files"] = playback.missing_files
            card["recorded_calls"], card["refused_calls"] = playback.recorded_calls, playback.refused_calls
            if outcome.error:
                raise BosError(outcome.error)
            if outcome.finish_reason != "stop":
                card["cut_short"] = outcome.finish_reason
            outcome.latency = clock.seconds
            replayed = card["replay"] = await _marked(services, stage, copy, outcome)
        # A command may have failed for want of a file. The original, in the same copy, shows whether it can pass.
        lacking = stage.lacking_under(".")
        doubtful = _failed_checks(replayed) if lacking else set()
        # The default judge follows the default model.
        if not original or doubtful or _judges(original) != _judges(replayed):
            original = await _marked_original(services, stage)
        card["original"] = original
    unmarked = [each for side in (replayed, original) for each in side["scores"] if _is_blank(each)]
    if unmarked:
        card["reason"] = f"{unmarked[0]['scorer']} gave no score: {unmarked[0]['detail']}"
    elif card["missing_files"]:
        card["status"] = "inconclusive"
        card["reason"] = f"The replay needed files that were not captured: {', '.join(card['missing_files'])}"
    elif failed := doubtful & _failed_checks(original):
        card["status"], card["missing_files"] = "inconclusive", lacking[:MAX_NOTED]
        card["reason"] = (
            f"{min(failed)} failed for the original too, in a copy that lacks what has changed since: "
            f"{', '.join(card['missing_files'])}"
        )
    else:
        card["status"] = "scored"


def _judges(side: Side) -> list[str | None]:
    return [each["judged_by"] for each in side["scores"]]


def _failed_checks(side: Side) -> set[str]:
    """The scorers that gave 0, other than judges, which see no file."""
    return {each["scorer"] for each in side["scores"] if each["value"] == 0 and not (each["unit"] or each["judged_by"])}


def _is_blank(mark: Score) -> bool:
    return not mark["unit"] and mark["value"] is None


async def _earlier_records(services: Services, capture: Capture) -> Sequence[ChatRecord]:
    count = capture["history"]["records"]
    records = (await services.chat_store.read(capture["chat_id"]))[:count] if count else ()
    if count and (len(records) < count or records[-1]["created_at"] != capture["history"]["last_created_at"]):
        raise BosError("The chat's earlier messages are no longer in the chat store, so the turn cannot be replayed.")
    return records


class _TurnClock:
    """Times the turn alone, without the start of its app."""

    def __init__(self) -> None:
        self._stopwatch = Stopwatch()
        self.seconds = 0.0

    def observe(self, event: TurnEvent) -> None:
        if event.type == "turn_start":
            self._stopwatch = Stopwatch()
        self._stopwatch.observe(event)
        self.seconds = self._stopwatch.seconds


def _trial(
    services: Services,
    capture: Capture,
    variant: Variant,
    records: Sequence[ChatRecord],
    playback: Playback,
    clock: _TurnClock,
) -> Trial:
    """The agent is set up as `promote` would set it up."""
    actor = value_at(BosApp.of(services).config, ["runtime", "actors", capture["actor"]])
    is_actors = actor and actor["agent"] == capture["agent"]
    settings = {"agent_name": capture["actor"], **actor.get("agent_cfg", {})} if is_actors else {}
    actors_model = settings.pop("model", None)
    settings.pop("fallback_models", None)
    if "prompt_prefix" in variant:
        settings["prompt_prefix"] = variant["prompt_prefix"]
    return Trial(
        capture["prompt"],
        model=variant.get("model") or (actors_model if "agent" in variant else capture["model"]),
        agent=variant.get("agent", capture["agent"]),
        agent_cfg=settings,
        records=records,
        approve=playback.approve,
        interceptor=playback,
        surface=SURFACE,
        on_event=clock.observe,
    )


async def _marked_original(services: Services, stage: Stage) -> Side:
    capture = stage.capture
    requests = [Request(*each) for each in capture["requests"]]
    cost = services.cost(requests) if requests else None
    outcome = Outcome(capture["model"], capture["answer"], latency=capture["seconds"], cost=cost, requests=requests)
    async with stage.copy() as copy:
        await stage.write(copy, capture["files_after"])
        outcome.changes = await copy.changes()
        return await _marked(services, stage, copy, outcome)


async def _marked(services: Services, stage: Stage, copy: Copy, outcome: Outcome) -> Side:
    """Each side is marked alone, so a judge knows neither the other's answer nor which is the original."""
    outcome.changes = stage.own_changes(outcome.changes)
    attempt, scores = Attempt(prompt_text(stage.capture["prompt"]), outcome, copy), []
    for name in options_of(services).scorers:
        mark = await score(services, name, attempt)
        scores.append(
            Score(
                scorer=name,
                value=mark.value,
                unit=mark.unit,
                judged_by=mark.judged_by,
                summary=mark.summary,
                detail=mark.detail,
            )
        )
    qualities = [each["value"] for each in scores if not each["unit"] and each["value"] is not None]
    return Side(
        model=outcome.model,
        answer=outcome.answer[:_MAX_ANSWER],
        cost=outcome.cost,
        seconds=outcome.latency,
        quality=fmean(qualities) if qualities else None,
        model_judged=any(each["judged_by"] for each in scores),
        scores=scores,
    )
