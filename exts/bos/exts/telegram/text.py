"""Markdown as plain text with styled ranges, cut into messages. Ranges need no escaping, and split easily."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LIMIT = 4096
_LONGEST_CLUSTER = 32
_MARKDOWN = re.compile(
    r"^[ ]*(?P<fence>`{3,}+)[^`\n]*\n(?P<pre>(?s:.*?))(?:\n[ ]*(?P=fence)[ ]*$|\Z)"
    r"|(?<!`)`(?P<code>[^`\n]+)`(?!`)"
    r"|(?<![\w*])\*\*(?P<bold>[^\s*`][^*`\n]*)(?<!\s)\*\*(?!\w)"
    r"|^#{1,6}[ ](?P<heading>[^*`\n]+)$",
    re.MULTILINE,
)


class Style(NamedTuple):
    type: str
    offset: int
    length: int
    """Both count UTF-16 units."""


class Piece(NamedTuple):
    text: str
    styles: tuple[Style, ...] = ()


Run = tuple[str, str | None]
"""Some text, and its type of style."""


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def from_markdown(text: str) -> Iterator[Run]:
    """Code, bold and headings. The rest stays as written, so a link never hides where it leads."""
    position = 0
    for match in _MARKDOWN.finditer(text):
        kind = str(match.lastgroup)
        yield text[position : match.start()], None
        yield match[kind], "bold" if kind == "heading" else kind
        position = match.end()
    yield text[position:], None


def pieces_of(runs: Sequence[Run]) -> list[Piece]:
    ranges, start = [], 0
    for text, kind in runs:
        end = start + units(text)
        if kind:
            ranges.append((kind, start, end))
        start = end
    pieces, start = [], 0
    for text in _split("".join(text for text, _ in runs)):
        end = start + units(text)
        within = slice(bisect_right(ranges, start, key=lambda r: r[2]), bisect_left(ranges, end, key=lambda r: r[1]))
        clipped = ((kind, max(first, start), min(last, end)) for kind, first, last in ranges[within])
        if text.strip():  # Telegram refuses a blank message
            pieces.append(Piece(text, tuple(Style(kind, a - start, b - a) for kind, a, b in clipped if a < b)))
        start = end
    return pieces


def _split(text: str) -> Iterator[str]:
    while text:
        # "ignore" drops the first half of a character that does not fit.
        end = len(text[:LIMIT].encode("utf-16-le", "replace")[: 2 * LIMIT].decode("utf-16-le", "ignore"))
        if end < len(text):
            gap = text.rfind("\n", end // 2, end) + 1 or text.rfind(" ", end // 2, end) + 1
            end = gap or next((at for at in range(end, end - _LONGEST_CLUSTER, -1) if not _is_joined(text, at)), end)
        yield text[:end]
        text = text[end:]


def _is_joined(text: str, at: int) -> bool:
    """Whether a cut here would part an accent, a skin tone, a flag or a compound emoji."""
    before, after = text[at - 1], text[at]
    if "\U0001f1e6" <= after <= "\U0001f1ff":  # flags are pairs of these
        return (at - len(text[:at].rstrip("".join(map(chr, range(0x1F1E6, 0x1F200)))))) % 2 == 1
    is_modifier = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return is_modifier or "\u200d" in (before, after) or unicodedata.category(after).startswith("M")
