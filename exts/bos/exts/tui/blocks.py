"""The pieces of a transcript. Text from outside becomes `Content` here, so that nothing reads it as markup."""

import contextlib
import json
from typing import Any

from markdown_it import MarkdownIt
from textual.content import Content
from textual.widgets import Markdown, Static

from bos.core import printable

_REDRAW_SECONDS = 0.08
_SLOWEST_REDRAW_SECONDS = 1
_LIVE_LINES = 4
_LIVE_CHARACTERS = 50_000


def plain(text: str, style: str = "") -> Content:
    return Content(printable(text).expandtabs(4)).stylize(style)


def one_line(text: str) -> str:
    return " ".join(text[:500].split())


def arguments_of(call: dict[str, Any]) -> dict[str, str]:
    """Each argument as text. A stored call has them as JSON, which a model may have got wrong."""
    arguments = call["arguments"]
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            arguments = json.loads(arguments)
    pairs = arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]
    return {key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for key, value in pairs}


def listed(arguments: dict[str, str]) -> str:
    return "\n".join(f"{key}: {value}" for key, value in arguments.items())


class Line(Static):
    """`kind` is its class in the stylesheet."""

    def __init__(self, text: str, kind: str) -> None:
        super().__init__(plain(text), classes=kind)


def _parser() -> MarkdownIt:
    # HTML would vanish from the screen, and an entity can spell a control character.
    return MarkdownIt("gfm-like", {"html": False, "linkify": False}).disable("entity")


class Answer(Markdown):
    """Streamed text is added in batches, and only the last Markdown block is parsed and drawn again."""

    def __init__(self, text: str = "") -> None:
        super().__init__(printable(text), parser_factory=_parser, open_links=False)
        self._unwritten: list[str] = []

    def write(self, text: str) -> None:
        if not self._unwritten:
            # Each batch lays out every block again, so a long answer takes larger ones.
            self.set_timer(min(_REDRAW_SECONDS + len(self.children) / 1000, _SLOWEST_REDRAW_SECONDS), self._write_batch)
        self._unwritten.append(text)

    async def _write_batch(self) -> None:
        text, self._unwritten = "".join(self._unwritten), []
        await self.append(printable(text))
        self._mark_last_block()

    def on_markdown_table_of_contents_updated(self) -> None:
        """Textual's only word that the first text has been drawn."""
        self._mark_last_block()

    def _mark_last_block(self) -> None:
        for block in self.children:
            if block.has_class("last") != (is_last := block is self.children[-1]):
                block.set_class(is_last, "last")

    def on_markdown_link_clicked(self, event: Markdown.LinkClicked) -> None:
        # A model chose the target, so it is shown and not opened.
        self.app.copy_to_clipboard(event.href)
        self.notify(printable(event.href), title="Link copied", markup=False)


class Fold(Static):
    """A heading with a body that is hidden, apart from its last lines while it grows."""

    def __init__(self, name: str, summary: str = "", details: str = "", *, kind: str = "call") -> None:
        super().__init__(classes=kind)
        self._heading = Content.assemble(plain(one_line(name), "bold"), " ", plain(one_line(summary)))
        self._details = details
        self.output = ""
        self.unfolded = self.failed = self._is_due = False
        self.growing = True

    @classmethod
    def of_call(cls, call: dict[str, Any]) -> "Fold":
        arguments = arguments_of(call)
        return cls(call["name"], next(iter(arguments.values()), ""), listed(arguments))

    def write(self, text: str) -> None:
        self.output = (self.output + text)[-_LIVE_CHARACTERS:]
        if not self._is_due:
            self._is_due = True
            self.set_timer(_REDRAW_SECONDS, self._draw)

    def finish(self, output: str | None = None, *, failed: bool = False) -> None:
        self.output = self.output if output is None else output
        self.growing, self.failed = False, failed
        self._draw()

    def unfold(self, unfolded: bool) -> None:
        self.unfolded = unfolded
        self._draw()

    def on_mount(self) -> None:
        self._draw()

    def on_click(self) -> None:
        self.unfold(not self.unfolded)

    def _draw(self) -> None:
        self._is_due = False
        mark = plain("✗ ", "$error") if self.failed else plain("… ", "$warning") if self.growing else plain("")
        lines = [Content.assemble("▾ " if self.unfolded else "▸ ", mark, self._heading)]
        if self.unfolded:
            lines += [
                plain(text.rstrip(), style) for text, style in [(self._details, "dim"), (self.output, "")] if text
            ]
        elif self.growing:
            lines += [plain(f"  {line}", "dim") for line in self.output[-2000:].splitlines()[-_LIVE_LINES:]]
        elif self.failed:
            lines.append(plain(f"  {one_line(self.output)}", "$text-error"))
        self.set_class(self.unfolded, "unfolded")
        self.update(Content("\n").join(lines))
