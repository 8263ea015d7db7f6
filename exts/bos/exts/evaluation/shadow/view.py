"""Captures and scorecards on a terminal."""

from datetime import datetime
from typing import Any

from bos.cli import print_table, print_text, shortened
from bos.exts.evaluation.shadow.formats import ORIGINAL, Capture, Scorecard, Side, prompt_text
from bos.exts.evaluation.shadow.report import dollars, duration, mark

CAPTURE_HEADER = ("ID", "STARTED", "CLASS", "MODEL", "PROMPT", "REPLAYS")


def capture_cells(row: dict[str, Any]) -> list[str]:
    replays = ", ".join(f"{name}: {status}" for name, status in row["replays"].items())
    return [
        row["id"],
        f"{datetime.fromisoformat(row['started_at']).astimezone():%m-%d %H:%M:%S}",
        row["task_class"],
        row["model"],
        shortened(row["prompt"], 40),
        (replays or "-") if row["replayable"] else f"not replayable: {row['reason']}",
    ]


def print_capture(capture: Capture, cards: list[Scorecard]) -> None:
    facts = {
        "Capture": capture["id"],
        "Chat": capture["chat_id"],
        "Agent": f"{capture['agent']}, on {capture['model']}",
        "Task class": capture["task_class"],
        "Replayable": "yes" if capture["replayable"] else f"no: {capture['reason']}",
        "Files": ", ".join(capture["files_before"]),
        "Calls": ", ".join(call["name"] for call in capture["calls"]),
    }
    print_table((name, value) for name, value in facts.items() if value)
    print_text(f"\n== prompt\n{prompt_text(capture['prompt'])}")
    if marked := [card["original"] for card in sorted(cards, key=lambda card: card["created_at"]) if card["original"]]:
        print_text(f"\n== {ORIGINAL}\n{_described(marked[-1])}")
    elif capture["answer"]:
        print_text(f"\n== {ORIGINAL}\n{capture['answer']}")
    for card in cards:
        calls = {"Recorded results": card["recorded_calls"], "Refused calls": card["refused_calls"]}
        lines = [
            f"\n== {card['variant']['name']}: {card['status']}",
            card["reason"],
            f"Cut short: {card['cut_short']}" if "cut_short" in card else "",
            *(f"{label}: {', '.join(names)}" for label, names in calls.items() if names),
            _described(card["replay"]) if card["replay"] else "",
        ]
        print_text("\n".join(filter(None, lines)))


def _described(side: Side) -> str:
    figures = f"{side['model']}, cost {dollars(side['cost'])}, {duration(side['seconds'])}"
    scores = (
        f"{each['scorer']}: {each['summary']}  {' '.join(each['detail'].split())[-300:]}" for each in side["scores"]
    )
    return "\n".join([figures, *map(str.rstrip, scores), "", side["answer"]])


def outcome_line(card: Scorecard) -> str:
    new, old = card["replay"], card["original"]
    if card["status"] != "scored" or not (new and old):
        return f"{card['id']}  {card['status']}: {card['reason']}"
    judged = " (includes a model's judgement)" * new["model_judged"]
    refused = f"; refused: {', '.join(card['refused_calls'])}" * bool(card["refused_calls"])
    short = f"; cut short: {card['cut_short']}" if "cut_short" in card else ""
    marks = " against ".join(mark(side["quality"]) for side in (new, old))
    return f"{card['id']}  quality {marks}{judged}{refused}{short}"
