"""Each variant beside the original, over the turns that both were scored on."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from bos.core import Services, run_in_thread
from bos.exts.evaluation.shadow.captures import id_in
from bos.exts.evaluation.shadow.formats import Scorecard, Side, Variant, judges_of
from bos.exts.evaluation.shadow.storage import Store

FEW = 30
HEADER = ("VARIANT", "N", "QUALITY", "DIFFERENCE", "WON/TIED/LOST", "COST", "LATENCY", "REFUSED", "LEFT OUT")


class Means(NamedTuple):
    models: list[str]
    quality: float | None
    cost: float | None
    seconds: float | None


class Comparison(NamedTuple):
    variant: Variant
    n: int
    replay: Means
    original: Means
    """Of the same turns."""
    difference: float | None
    standard_error: float | None
    won: int
    tied: int
    lost: int
    with_refusals: int
    """How many of the `n` replays had a call refused."""
    cut_short: int
    """How many of them ended at a limit."""
    inconclusive: int
    failed: int
    outdated: int
    """Made with other settings than the variant's newest."""
    judges: list[str]
    """The models whose judgement is part of the quality."""

    def as_json(self) -> dict[str, Any]:
        sides = {"replay": self.replay._asdict(), "original": self.original._asdict()}
        return {**self._asdict(), **sides, "model_judged": bool(self.judges)}


async def compare(services: Services) -> list[Comparison]:
    store = Store(services)
    by_name: dict[str, list[Scorecard]] = {}
    for name in await run_in_thread(store.names):
        for card in await store.scorecards(id_in(name)):
            by_name.setdefault(card["variant"]["name"], []).append(card)
    return [_compared(cards) for _, cards in sorted(by_name.items())]


def _compared(cards: list[Scorecard]) -> Comparison:
    newest = max(cards, key=lambda card: card["created_at"])
    alike = [card for card in cards if (card["variant"], card["scoring"]) == (newest["variant"], newest["scoring"])]
    statuses, scored = Counter(card["status"] for card in alike), [c for c in alike if c["status"] == "scored"]
    pairs = [(card["replay"], card["original"]) for card in scored if card["replay"] and card["original"]]
    gains = [
        round(new["quality"] - old["quality"], 9)
        for new, old in pairs
        if new["quality"] is not None and old["quality"] is not None
    ]
    return Comparison(
        variant=newest["variant"],
        n=len(pairs),
        replay=_means([new for new, _ in pairs]),
        original=_means([old for _, old in pairs]),
        difference=fmean(gains) if gains else None,
        standard_error=stdev(gains) / len(gains) ** 0.5 if gains[1:] else None,
        won=sum(gain > 0 for gain in gains),
        tied=gains.count(0),
        lost=sum(gain < 0 for gain in gains),
        with_refusals=sum(bool(card["refused_calls"]) for card in scored),
        cut_short=sum("cut_short" in card for card in scored),
        inconclusive=statuses["inconclusive"],
        failed=statuses["failed"],
        outdated=len(cards) - len(alike),
        judges=judges_of(side for pair in pairs for side in pair),
    )


def _means(sides: Sequence[Side]) -> Means:
    def mean(values: list[float | None]) -> float | None:
        known = [each for each in values if each is not None]
        return fmean(known) if known and len(known) == len(values) else None

    return Means(
        sorted({side["model"] for side in sides}),
        mean([side["quality"] for side in sides]),
        mean([side["cost"] for side in sides]),
        mean([side["seconds"] for side in sides]),
    )


def dollars(value: float | None) -> str:
    return "-" if value is None else f"${value:.4f}" if value >= 0.001 or not value else f"${value:.6f}"


def duration(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}s"


def mark(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def cells(row: Comparison) -> list[str]:
    new, old, star = row.replay, row.original, "*" * bool(row.judges)
    spread = "" if row.standard_error is None else f" ±{row.standard_error:.2f}"
    left_out = {"inconclusive": row.inconclusive, "failed": row.failed, "outdated": row.outdated}
    return [
        row.variant["name"],
        str(row.n),
        f"{mark(new.quality)} ({mark(old.quality)}){star}",
        "-" if row.difference is None else f"{row.difference:+.2f}{spread}{star}",
        "-" if row.difference is None else f"{row.won}/{row.tied}/{row.lost}{star}",
        f"{dollars(new.cost)} ({dollars(old.cost)})",
        f"{duration(new.seconds)} ({duration(old.seconds)})",
        str(row.with_refusals),
        ", ".join(f"{count} {why}" for why, count in left_out.items() if count) or "0",
    ]


def notes(rows: Sequence[Comparison]) -> list[str]:
    judges = ", ".join(sorted({judge for row in rows for judge in row.judges}))
    few = ", ".join(row.variant["name"] for row in rows if row.n < FEW)
    short = ", ".join(f"{row.cut_short} of {row.variant['name']}" for row in rows if row.cut_short)
    lines = {
        "Means per turn, over N turns. In brackets, the original on the same turns. ± is one standard error.": True,
        f"* Includes a model's judgement ({judges}), which may be wrong.": judges,
        f"Fewer than {FEW} turns, which is weak evidence: {few}.": few,
        f"Replays that ended at a limit, such as max_iterations, and were still scored: {short}.": short,
        "Refused: turns in which the variant made a call that was not recorded, which may have lowered its score.": any(
            row.with_refusals for row in rows
        ),
        "Inconclusive replays lacked a file that has changed since, and are in no mean.": any(
            row.inconclusive for row in rows
        ),
        "Failed replays gave no answer or got no score, and are in no mean.": any(row.failed for row in rows),
    }
    return [line for line, applies in lines.items() if applies]
