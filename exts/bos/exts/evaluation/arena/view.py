"""A round as plain text, for the command line and the terminal UI."""

import io
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bos.core import printable
from bos.exts.evaluation.arena.rounds import Candidate, Change, Round, candidate_of, undo_advice, unfinished

_NARROWEST_COLUMN = 28
_LABEL_WIDTH = 10
_MOST_LINES = 30
_MOST_CHARACTERS = 3000


def title(candidate: Candidate) -> str:
    kind = {"run": "", "merge": "merge by ", "stitch": "stitch of "}[candidate["kind"]]
    return f"{candidate['id']}: {kind}{candidate['model']}"


def verdict(candidate: Candidate) -> str:
    if candidate["error"]:
        return "error"
    lines = [f"{each['scorer']}: {each['summary']}" for each in candidate["verdicts"]] or ["not checked"]
    if candidate["finish_reason"] != "stop":
        lines.append(f"cut short: {candidate['finish_reason']}")
    return "\n".join(lines)


def side_by_side(round_: Round, width: int) -> str:
    """Long cells are cut, and candidates that do not fit go in a further table."""
    out, candidates = io.StringIO(), round_["candidates"]
    console = Console(file=out, width=max(width, _LABEL_WIDTH + _NARROWEST_COLUMN), color_system=None)
    across = max((width - _LABEL_WIDTH) // _NARROWEST_COLUMN, 1)
    for start in range(0, len(candidates), across):
        group = candidates[start : start + across]
        table = Table("", box=box.SQUARE, show_lines=True, show_edge=False, expand=True)
        for each in group:
            table.add_column(Text(printable(title(each))), ratio=1, overflow="fold")
        for label, cell in _ROWS.items():
            if any(cells := [cell(each) for each in group]):
                table.add_row(label, *(Text(printable(_cut(text))) for text in cells))
        console.print(table, "")
    return "\n".join([*(line.rstrip() for line in out.getvalue().split("\n")[:-1]), state(round_)])


def in_full(candidate: Candidate) -> str:
    parts = (f"{label}:\n{text}" for label, cell in _ROWS.items() if (text := cell(candidate)))
    return "\n\n".join([title(candidate), *parts])


def state(round_: Round) -> str:
    lines = [f"Round {round_['id']} is {round_['status']}, in chat {round_['chat_id']}.", round_["auto_select"]]
    if waiting := unfinished(round_):
        lines.append(f"Not finished: {', '.join(f'{number}: {model}' for number, model in waiting.items())}.")
    if round_["accepted"]:
        winner = candidate_of(round_, round_["accepted"])
        lines += [f"Accepted {title(winner)}.", _files(winner), undo_advice(round_)]
    return "\n".join(filter(None, lines))


def _spending(candidate: Candidate) -> str:
    if candidate["kind"] == "stitch":
        return ""
    cost, usage = candidate["cost"], candidate["usage"]
    tokens = f"{usage.get('prompt_tokens', 0):,} tokens in, {usage.get('completion_tokens', 0):,} out"
    return f"{candidate['latency']:.1f} s, {'price unknown' if cost is None else f'${cost:.4f}'}\n{tokens}"


def _file(change: Change) -> str:
    notes = ["protected" if change["protected"] else None, change["problem"]]
    return f"{change['status']} {change['path']}" + "".join(f" ({note})" for note in notes if note)


def _files(candidate: Candidate) -> str:
    return "\n".join(map(_file, candidate["changes"]))


def _reasons(candidate: Candidate) -> str:
    shown = (each for each in candidate["verdicts"] if each["detail"] and (not each["passed"] or each["judged_by"]))
    return "\n".join(f"{each['scorer']}: {each['detail']}" for each in shown)


def _cut(text: str) -> str:
    kept = "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    return text if kept == text else f"{kept}\n[cut; show this candidate to see it all]"


_ROWS: dict[str, Callable[[Candidate], str]] = {
    "Verdict": verdict,
    "Cost": _spending,
    "Answer": lambda each: each["error"] or each["answer"],
    "Denied": lambda each: ", ".join(dict.fromkeys(each["refused_calls"])),
    "Files": _files,
    "Diff": lambda each: "\n".join(change["diff"] for change in each["changes"]),
    "Why": _reasons,
}
