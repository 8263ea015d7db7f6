"""The screen, and what joins it to the gateway."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Static, Tooltip

from bos.core import BosError, did_you_mean
from bos.exts.tui.approvals import Approvals
from bos.exts.tui.blocks import Line, one_line, plain
from bos.exts.tui.client import Client, Frame, chat_path
from bos.exts.tui.contract import pep_tui_command
from bos.exts.tui.dialogs import Picker, Question
from bos.exts.tui.options import DEFAULTS, SECTION, Mode, Options, unknown_theme
from bos.exts.tui.progress import plan_and_tasks, spending
from bos.exts.tui.prompt import Prompt
from bos.exts.tui.transcript import Transcript
from bos.sdk import BosApp

_COMMAND = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.DOTALL)  # not a path such as /src/x
_STREAMED = ("text", "reasoning", "tool_output")
_OLDER_TURNS = 10
_CONNECT_SECONDS = 5


class ChatApp(App[None]):
    """`bos` gives the options and the slash commands. Every turn runs in the gateway."""

    TITLE = "BOS"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]  # noqa: RUF012 - Textual's own type
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("ctrl+o", "toggle_folds"),
        Binding("pageup", "page(True)", priority=True),
        Binding("pagedown", "page(False)", priority=True),
    ]

    def __init__(self, bos: BosApp, client: Client, chat_id: str) -> None:
        super().__init__()
        self.bos, self.client, self.chat_id = bos, client, chat_id
        self.options = DEFAULTS.copy()
        self.actors: dict[str, str] = {}
        commands = bos.registry.extensions(pep_tui_command.name)
        self.slash_commands = {f"/{name}": commands[name].description for name in sorted(commands)}
        self.online = asyncio.Event()
        self.transcript = Transcript()
        self._suggestions, self._waiting = Static(id="suggestions"), Static(id="waiting")
        self.prompt = Prompt(self._suggestions)
        self._plan = Static()
        self._panel = VerticalScroll(self._plan, id="plan", can_focus=False)
        self._activity, self._spending = Static(id="activity"), Static(id="spending")
        self._totals: Frame = {"usage": {}, "cost": None}
        self._turn_tokens = 0
        self._model = self._problem = ""
        self._approvals = Approvals(self)
        self._sending, self._paging = asyncio.Lock(), asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield Vertical(self.transcript, self._panel, id="chat")
        yield from (self._waiting, self._suggestions, self.prompt)
        yield Horizontal(self._activity, self._spending, id="status")

    def on_mount(self) -> None:
        self.query(Tooltip).remove()  # a table cell's tooltip would read the cell as markup
        self.use_options(self.bos.services.sections.get(SECTION, {}))
        for warning in self.bos.registry.warnings:
            self._warn(warning)
        self.open_chat(self.chat_id)

    def use_options(self, changes: Options) -> None:
        self.options.update(changes)
        if (theme := self.options["theme"]) in self.available_themes:
            self.theme = theme
        else:
            self._warn(unknown_theme(theme, self.available_themes))
        self.transcript.set_class(not self.options["show_reasoning"], "no-reasoning")
        self._show_status()

    def _warn(self, text: str) -> None:
        self.notify(plain(text).plain, severity="warning", markup=False)

    @property
    def text_width(self) -> int:
        return self.transcript.size.width - 1  # a scrollbar may appear

    def say(self, text: str, kind: str = "note") -> None:
        self.transcript.mount(Line(text, kind))
        self.transcript.anchor()

    async def send(self, text: str, mode: Mode | None = None) -> None:
        if not text.strip():
            raise BosError("There is nothing to send. Put the message after the command.")
        mode, running = mode or self.options["send_mode"], self.transcript.running
        # Only a message to the actor at work can steer it.
        actor = running["actor"] if running and mode == "steer" else self.options.get("default_actor")
        path = f"{chat_path(self.chat_id)}/messages"
        async with self._sending:  # in the order in which they were typed
            try:
                await asyncio.wait_for(self.online.wait(), _CONNECT_SECONDS)
            except TimeoutError:
                raise BosError("The message was not sent: the gateway is away. See: boscli gateway status") from None
            message = {"text": text, "actor": actor, "mode": mode, "wait": False, "surface": "tui"}
            await self.request("POST", path, message)
        self.transcript.anchor()

    async def choose(self, title: str, choices: Mapping[str, str]) -> str | None:
        return await self.push_screen_wait(Picker(title, choices))

    async def ask(self, title: str, text: str = "") -> str | None:
        return await self.push_screen_wait(Question(title, text))

    async def request(self, method: str, path: str, body: Any = None, *, timeout: float | None = 60) -> Any:
        return await self.client.request(method, path, body, timeout=timeout)

    def open_chat(self, chat_id: str) -> None:
        self.chat_id = chat_id
        self.online.clear()
        self.workers.cancel_group(self, "totals")
        self.start(self._follow, "chat")

    async def reload(self) -> None:
        self.open_chat(self.chat_id)
        with contextlib.suppress(TimeoutError):  # the status line tells of the break
            await asyncio.wait_for(self.online.wait(), _CONNECT_SECONDS)

    def toggle_plan(self) -> None:
        if self._panel.has_class("filled"):
            self._panel.toggle_class("hidden")
        else:
            self.say("This chat has no plan or tasks.")

    def start(self, work: Callable[[], Awaitable[object]], group: str = "") -> None:
        """Run it beside the UI, and show its failure. Work in a group replaces what ran in it."""

        async def reported() -> None:
            try:
                await work()
            except BosError as error:
                self.say(str(error), "error")

        # A function, since a coroutine that is replaced before it starts would never be awaited.
        self.run_worker(reported, group=group, exclusive=bool(group))  # type: ignore[arg-type]

    async def _follow(self) -> None:
        async with contextlib.aclosing(self.client.follow(self.chat_id)) as frames:
            async for frame in frames:
                if not self.is_running:  # widgets leave before workers are cancelled
                    return
                await self.transcript.show(frame)
                if frame["type"] not in _STREAMED:
                    await self._handle(frame)
                    self._approvals.follow(frame)
                    self._show_status()

    async def _handle(self, frame: Frame) -> None:
        match frame["type"]:
            case "loaded":
                await self._show_chat(frame)
            case "online":
                self._problem = ""
                self.online.set()
            case "offline":
                self._problem = frame["text"]
                self.online.clear()
            case "turn_start":
                self._model = frame.get("model", "")
            case "reply":
                self._turn_tokens += frame.get("usage", {}).get("total_tokens", 0)
            case "tool_end" if frame["call"]["name"] in ("Tasks", "Plan"):
                self.start(self._fetch_totals, "totals")
            case "turn_end" | "error":
                self._totals["usage"], self._turn_tokens = {"total_tokens": self._tokens}, 0
                self.start(self._fetch_totals, "totals")

    async def _show_chat(self, chat: Frame) -> None:
        team = chat["team"]
        self.actors = self.transcript.actor_names = {each["name"]: each["display_name"] for each in team["actors"]}
        self.options.setdefault("default_actor", team["main"])
        if (actor := self.options["default_actor"]) not in self.actors:
            self._warn(f"There is no actor {actor!r}, so {team['main']} answers.")
            self.options["default_actor"] = team["main"]
        mentions = {team["mention_prefix"] + name: shown for name, shown in self.actors.items()}
        self.prompt.words = {**self.slash_commands, **mentions}
        for message in (each for turn in chat["turns"] for each in turn["messages"] if each["role"] == "user"):
            self.prompt.remember(plain(message["text"]).plain)
        self._turn_tokens = 0
        self._show_totals(chat)
        await self.transcript.load(chat["turns"])

    async def _fetch_totals(self) -> None:
        with contextlib.suppress(BosError):  # nothing is stored yet, or the status line tells of the break
            self._show_totals(await self.request("GET", f"{chat_path(self.chat_id)}?last=0"))

    def _show_totals(self, chat: Frame) -> None:
        self._totals = chat
        self._plan.update(content := plan_and_tasks(chat["state"]))
        self._panel.set_class(bool(content), "filled")
        self._show_status()

    @property
    def _tokens(self) -> int:
        return int(self._totals["usage"].get("total_tokens", 0)) + self._turn_tokens

    def _show_status(self) -> None:
        if self._problem:
            activity = plain(f"Reconnecting to the gateway: {one_line(self._problem)}", "$text-error")
        elif running := self.transcript.running:
            name = self.actors.get(running["actor"], running["actor"])
            activity = plain(f"{name} is working · Esc interrupts", "$text-warning")
        else:
            activity = plain(f"To {self.options.get('default_actor', '…')} · {one_line(self.chat_id)}")
        self._activity.update(activity)
        self._spending.update(plain(f"{self._model[-28:]}  {spending(self._tokens, self._totals['cost'])}"))
        waiting = self.transcript.waiting.values() if self.transcript.running else ()
        self._waiting.update(Content("\n").join(plain(f"{each['mode']}: {one_line(each['text'])}") for each in waiting))
        self._waiting.display = bool(waiting)

    def on_prompt_submitted(self, event: Prompt.Submitted) -> None:
        self.start(partial(self._submit, event.text))

    async def _submit(self, text: str) -> None:
        if not (command := _COMMAND.fullmatch(text)):
            try:
                await self.send(text)
            except BosError:
                self.prompt.put(self.prompt.text or text)
                raise
        elif (name := f"/{command[1]}") in self.slash_commands:
            await self.bos.registry.invoke(pep_tui_command.name, command[1], tui=self, argument=command[2] or "")
        else:
            hint = did_you_mean(name, self.slash_commands, list_choices=False)
            raise BosError(f"There is no command {name}.{hint} To send it as text, start with a space.")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "page" or len(self.screen_stack) == 1  # a dialog scrolls itself

    def action_interrupt(self) -> None:
        self.start(partial(self.request, "POST", f"{chat_path(self.chat_id)}/cancel"))

    def action_toggle_folds(self) -> None:
        self.transcript.toggle_folds()

    def action_page(self, up: bool) -> None:
        if up:
            self.transcript.page_up()
        else:
            self.transcript.scroll_page_down(animate=False)

    def on_transcript_reached_top(self) -> None:
        if not self._paging.locked():
            self.start(self._load_older)

    async def _load_older(self) -> None:
        async with self._paging:
            transcript, chat_id = self.transcript, self.chat_id
            before, height = transcript.oldest_turn, transcript.virtual_size.height
            chat = await self.request("GET", f"{chat_path(chat_id)}?last={_OLDER_TURNS}&before={before}")
            if (chat_id, before) == (self.chat_id, transcript.oldest_turn):
                transcript.release_anchor()
                await transcript.prepend(chat["turns"])
                # What was being read stays on the screen, with the end of the older turns above it.
                margin = transcript.size.height // 2
                self.call_after_refresh(
                    lambda: transcript.scroll_to(y=transcript.virtual_size.height - height - margin, animate=False)
                )
