"""A chat on the screen: its stored turns, and then its frames."""

from collections import deque
from collections.abc import Iterator
from typing import TypeVar

from textual.containers import VerticalScroll
from textual.message import Message
from textual.widget import Widget

from bos.exts.tui.blocks import Answer, Fold, Line, arguments_of, listed, one_line
from bos.exts.tui.client import Frame

W = TypeVar("W", bound=Widget)

_ENDINGS = {"length": "The answer was cut off at the token limit.", "content_filter": "A content filter ended it."}


class Transcript(VerticalScroll, can_focus=False):
    class ReachedTop(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.actor_names: dict[str, str] = {}
        self.oldest_turn = 1
        self.waiting: dict[str, Frame] = {}
        """The messages whose turn has not come."""
        self.running: Frame | None = None
        self._unfolded = False
        self._answer: Answer | None = None
        self._answer_is_whole = False
        self._folds: dict[tuple[str, str], Fold] = {}
        """Those that are still growing."""

    async def load(self, turns: list[Frame]) -> None:
        self._end_turn()
        self.waiting.clear()
        await self.remove_children()
        self._older = await self._add(Line("Scroll up for older turns.", "note"))
        await self.prepend(turns)
        self.anchor()

    async def prepend(self, turns: list[Frame]) -> None:
        self.oldest_turn = turns[0]["number"] if turns else 1
        self._older.display = self.oldest_turn > 1
        await self.mount_all([block for turn in turns for block in self._blocks_of(turn)], after=self._older)

    def _blocks_of(self, turn: Frame) -> Iterator[Widget]:
        unanswered: deque[Fold] = deque()
        is_labelled = False
        for message in turn["messages"]:
            role, text = message["role"], message["text"]
            if role == "user":
                is_labelled = False
                yield Line(text, "user")
            elif role == "assistant":
                if not is_labelled:
                    is_labelled = True
                    yield self._label(message["agent"] or "assistant")
                if text:
                    yield Answer(text)
                for call in message["calls"]:
                    unanswered.append(fold := Fold.of_call(call))
                    fold.growing = False
                    yield fold
            elif role == "tool" and unanswered:
                fold = unanswered.popleft()
                fold.output, fold.failed = text, text.startswith("Error: ")
            else:
                fold = Fold(role.capitalize(), text)
                fold.output, fold.growing = text, False
                yield fold

    def _label(self, actor: str) -> Line:
        return Line(self.actor_names.get(actor, actor), "actor")

    async def show(self, frame: Frame) -> None:
        kind, text = frame["type"], frame.get("text", "")
        if kind in ("text", "reply", "discard", "tool_start") and (thought := self._folds.pop(("reasoning", ""), None)):
            thought.finish()
        match kind:
            case "message":
                self.waiting[frame["message_id"]] = frame
            case "turn_start" | "steered":
                self.running = frame if kind == "turn_start" else self.running
                self._answer = None
                said = self.waiting.pop(frame["message_id"], {"text": text})["text"]
                await self.mount(Line(said, "user"), self._label(frame["actor"]))
            case "text" if text:
                if not self._answer or self._answer_is_whole:
                    self._answer, self._answer_is_whole = await self._add(Answer()), False
                self._answer.write(text)
            case "reply":
                self._answer_is_whole = True
            case "discard" if self._answer:
                await self._answer.remove()
                self._answer = None
            case "reasoning":
                (await self._fold(("reasoning", ""), "Reasoning", "reasoning")).write(text)
            case "tool_start":
                self._answer = None
                self._folds["call", frame["call"]["id"]] = await self._add(Fold.of_call(frame["call"]))
            case "tool_output" if fold := self._folds.get(("call", frame["call"]["id"])):
                fold.write(text)
            case "tool_end" if fold := self._folds.pop(("call", frame["call"]["id"]), None):
                fold.finish(text, failed=frame["failed"])
            case "subagent":
                await self._show_subagent(frame["event"])
            case "notice":
                await self._add(Line(text, "notice"))
            case "turn_end":
                if text and not self._answer:
                    await self._add(Answer(str(text)))
                if ending := _ENDINGS.get(frame["finish_reason"]):
                    await self._add(Line(ending, "notice"))
                self._end_turn()
            case "error":
                if unanswered := self.waiting.pop(frame["message_id"], None):
                    await self._add(Line(unanswered["text"], "user"))
                else:
                    self._end_turn()
                await self._add(Line(text, "notice" if frame.get("cancelled") else "error"))

    async def _show_subagent(self, event: Frame) -> None:
        while event["type"] == "subagent":
            event = event["event"]
        key = ("subagent", event["turn_id"])
        fold = await self._fold(key, f"Subagent {event['agent']}", "call")
        match event["type"]:
            case "tool_start":
                fold.write(f"→ {event['call']['name']} {one_line(listed(arguments_of(event['call'])))}\n")
            case "reply" | "notice" if event["text"]:
                fold.write(f"{event['text']}\n")
            case "tool_end" if event["failed"]:
                fold.write(f"✗ {one_line(event['text'])}\n")
            case "turn_end":
                self._folds.pop(key).finish()
            case "error":
                self._folds.pop(key).finish(f"{event['text']}\n{fold.output}", failed=True)

    async def _fold(self, key: tuple[str, str], name: str, kind: str) -> Fold:
        if key not in self._folds:
            self._folds[key] = await self._add(Fold(name, kind=kind))
        return self._folds[key]

    async def _add(self, block: W) -> W:
        if isinstance(block, Fold):
            block.unfolded = self._unfolded
        await self.mount(block)
        return block

    def _end_turn(self) -> None:
        for fold in self._folds.values():
            fold.finish()
        self._folds, self._answer, self.running = {}, None, None
        self.call_after_refresh(self.refresh)  # rows that moved while a dialog closed can be left undrawn

    def toggle_folds(self) -> None:
        self._unfolded = not self._unfolded
        for fold in self.query(Fold):
            fold.unfold(self._unfolded)

    def page_up(self) -> None:
        self._look_further_up(self.size.height)  # also if this very page reaches the top
        self.scroll_page_up(animate=False)

    def on_mouse_scroll_up(self) -> None:
        self._look_further_up()

    def _look_further_up(self, lines: int = 0) -> None:
        if self.scroll_y <= lines and self.oldest_turn > 1:
            self.post_message(self.ReachedTop())
