"""The report as one HTML page, which loads nothing and runs no script."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from bos.exts.evaluation.shadow.formats import ORIGINAL
from bos.exts.evaluation.shadow.report import HEADER, Comparison, Means, cells, notes

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # apart also for the colour-blind
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 500, 22, 290
_LINE, _LETTER = 14, 6.6
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Shadow evals</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1140px; margin: 2rem auto; padding: 0 1rem; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)); gap: 0 2rem; }
.wide { overflow-x: auto; }
h2 { font-size: 1.1rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .35rem .6rem; border-bottom: 1px solid #8885; }
th { font-size: .78rem; }
.figures td:not(:last-child) { white-space: nowrap; }
.settings td { overflow-wrap: anywhere; white-space: pre-wrap; }
li, p { font-size: .9rem; }
svg { font-size: 12px; fill: currentColor; }
line { stroke: #8884; }
</style>
<h1>Shadow evals</h1>"""

Measure = Callable[[Means], float | None]


def page(rows: Sequence[Comparison]) -> str:
    settings = [
        [
            row.variant["name"],
            ", ".join(row.replay.models) or row.variant.get("model", ""),
            row.variant.get("agent", ""),
            row.variant.get("prompt_prefix", ""),
            ", ".join(row.original.models),
        ]
        for row in rows
    ]
    return "\n".join(
        [
            _HEAD,
            _table("figures", HEADER, [cells(row) for row in rows]),
            "<ul>",
            *(f"<li>{escape(note)}</li>" for note in notes(rows)),
            '</ul><div class="charts">',
            _chart(rows, "cost", "Mean cost per turn, in US dollars", lambda means: means.cost),
            _chart(rows, "latency", "Mean seconds per turn, without tools", lambda means: means.seconds),
            "</div><p>Up and to the left is better. A line joins each variant to the original on the same turns.</p>",
            "<h2>Variants</h2>",
            _table("settings", ("VARIANT", "MODEL", "AGENT", "PROMPT PREFIX", "ORIGINAL MODELS"), settings),
            "</html>\n",
        ]
    )


def _table(kind: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

    body = "\n".join(line("td", row) for row in rows)
    return f'<div class="wide"><table class="{kind}">{line("th", header)}\n{body}</table></div>'


def _chart(rows: Sequence[Comparison], subject: str, axis: str, measure: Measure) -> str:
    def point(means: Means) -> tuple[float, float] | None:
        x = measure(means)
        return None if x is None or means.quality is None else (x, means.quality)

    title = f"Quality against {subject}"
    absent = ", ".join(row.variant["name"] for row in rows if not point(row.replay))
    remark = f"<p>Not shown, as the quality or the {subject} is unknown: {escape(absent)}.</p>" if absent else ""
    values = [found[0] for row in rows for means in (row.replay, row.original) if (found := point(means))]
    if not values:
        return f"<section><h2>{title}</h2>{remark}</section>"
    step = _step(max(values))
    ticks = [step * count for count in range(math.floor(max(values) / step) + 2)]

    def placed(means: Means) -> tuple[float, float] | None:
        found = point(means)
        return found and (round(_x(found[0] / ticks[-1]), 1), round(_y(found[1]), 1))

    quality = "Quality (includes a model's judgement)" if any(row.judges for row in rows) else "Quality"
    lines, dots, labels = [], [], {}
    for at, row in enumerate(rows):
        colour, new, old = _COLOURS[at % len(_COLOURS)], placed(row.replay), placed(row.original)
        if old:
            dots.append(f'<circle cx="{old[0]}" cy="{old[1]}" r="7" fill="none" stroke="currentColor"/>')
            labels[old, f"{ORIGINAL}, n={row.n}"] = "currentColor"
        if new:
            dots.append(f'<circle cx="{new[0]}" cy="{new[1]}" r="5" fill="{colour}"/>')
            labels[new, f"{row.variant['name']}, n={row.n}"] = colour
        if new and old:
            lines.append(f'<path d="M{old[0]} {old[1]}L{new[0]} {new[1]}" stroke="{colour}" opacity=".4"/>')
    drawing = "\n".join([*_axes(ticks, axis, quality), *lines, *dots, *_labels(labels)])
    figure = f'<svg viewBox="0 0 530 340" role="img" aria-label="{title}">\n{drawing}</svg>'
    return f"<section><h2>{title}</h2>{figure}{remark}</section>"


def _x(share: float) -> float:
    return _LEFT + share * (_RIGHT - _LEFT)


def _y(share: float) -> float:
    return _BOTTOM - min(max(share, 0), 1) * (_BOTTOM - _TOP)


def _step(most: float) -> float:
    """A round distance that gives about five ticks."""
    power = 10.0 ** math.floor(math.log10((most or 1) / 5))
    return next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= (most or 1))


def _axes(ticks: Sequence[float], across: str, up: str) -> Iterator[str]:
    for tick in ticks:
        x, text = round(_x(tick / ticks[-1]), 1), f"{tick:.9f}".rstrip("0").rstrip(".")
        yield f'<line x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}"/>'
        yield f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{text}</text>'
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{_y(share)}" y2="{_y(share)}"/>'
        yield f'<text x="{_LEFT - 9}" y="{_y(share) + 4}" text-anchor="end">{share:g}</text>'
    yield f'<text x="{_x(0.5)}" y="{_BOTTOM + 40}" text-anchor="middle">{escape(across)}</text>'
    yield f'<text transform="translate(11 {_y(0.5)}) rotate(-90)" text-anchor="middle">{escape(up)}</text>'


def _labels(labels: dict[tuple[tuple[float, float], str], str]) -> Iterator[str]:
    """Each beside its point, and moved towards the middle until it covers no other."""
    taken: list[tuple[float, float, float]] = []
    for ((x, y), text), colour in labels.items():
        width, move = len(text) * _LETTER, _LINE if y < _y(0.5) else -_LINE
        left, y = max(x - 10 - width, 0) if x > _x(0.5) else x + 10, y - 7
        while any(left < end and start < left + width and abs(y - other) < _LINE for start, end, other in taken):
            y += move
        taken.append((left, left + width, y))
        anchor, edge = ("end", left + width) if x > _x(0.5) else ("start", left)
        yield f'<text x="{edge:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
