"""The comparison with peers, as an SVG."""

from html import escape

from contestants import BOS
from report import number
from workloads import PEER_NAMES

CHARTED = ("start", "tool-loop", "many-chats", "long-chat")
WIDTH, HEIGHT, LABELS, LONGEST, ROW = 440, 180, 110, 250, 22


def chart(results):
    panels = [results[name] for name in CHARTED if name in results]
    size = f'width="{2 * WIDTH}" height="{HEIGHT * ((len(panels) + 1) // 2)}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#222">',
        "<title>Milliseconds for BOS and its peers. Shorter is better.</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for at, result in enumerate(panels):
        lines += [f'<g transform="translate({at % 2 * WIDTH + 10} {at // 2 * HEIGHT + 22})">', *panel(result), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def panel(result):
    rows = {name: row["ms"] for name, row in result["rows"].items() if name in (BOS.name, *PEER_NAMES) and "ms" in row}
    yield f'<text font-weight="bold">{escape(result["title"].partition(":")[0])}</text>'
    for at, name in enumerate(sorted(rows, key=rows.get)):
        top, length = 12 + at * ROW, max(round(LONGEST * rows[name] / max(rows.values())), 1)
        colour = "#0b6bcb" if name == BOS.name else "#b4bac2"
        yield f'<text x="{LABELS - 8}" y="{top + 13}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect x="{LABELS}" y="{top}" width="{length}" height="{ROW - 5}" fill="{colour}"/>'
        yield f'<text x="{LABELS + length + 6}" y="{top + 13}">{number(rows[name])} ms</text>'
