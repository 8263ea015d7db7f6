"""Captures a turn. All of this is on the turn's path, so it only collects, and writes once at the end."""

import logging
import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from bos.core import Services, Stage, StoreError, ToolCallRequest, TurnContext, TurnEvent, encode_line, run_in_thread
from bos.exts.evaluation.file_tools import PATH_ARGUMENTS, READING_TOOL, SEARCHING_TOOLS, WRITING_TOOLS
from bos.exts.evaluation.shadow.captures import new_id
from bos.exts.evaluation.shadow.formats import VERSION, Call, Capture
from bos.exts.evaluation.shadow.options import options_of
from bos.exts.evaluation.shadow.snapshots import TOOLS_WITHIN_THE_CHAT, TooLarge, Unsafe, place_of, text_at
from bos.exts.evaluation.shadow.storage import SWEEP_SECONDS, Store
from bos.exts.evaluation.shadow.timing import Stopwatch, innermost
from bos.exts.tools.contract import is_within, policy_for

logger = logging.getLogger(__name__)

_TASK_CLASSES = {
    "coding": {*WRITING_TOOLS, "Bash"},
    "review": {READING_TOOL, *SEARCHING_TOOLS},
    "research": {"WebSearch", "WebFetch"},
}
_CHANGING_NO_FILE = {*_TASK_CLASSES["review"], *TOOLS_WITHIN_THE_CHAT, *_TASK_CLASSES["research"]}
_EVENTS = {"tool_start", "tool_end", "subagent", "turn_end", "error"}
_TOO_LARGE = "the capture is over max_capture_bytes"
_EXCERPT = 200
_MAX_BYTES_ONLY_READ = 32_768


def _passes(allow: Sequence[str], deny: Sequence[str], matches: Callable[[str], bool]) -> bool:
    return (not allow or any(map(matches, allow))) and not any(map(matches, deny))


class Recorder:
    """An interceptor that starts a `Recording` of each eligible turn."""

    stages = ("prepare",)

    def __init__(self, services: Services) -> None:
        self.services = services
        self.options = options = options_of(services)
        self.policy = policy_for(services)
        self._store = Store(services)
        self._next_sweep = 0.0
        self._is_in_scope = _passes(options.allow_repos, options.deny_repos, self._holds_workspace)

    def _holds_workspace(self, folder: str) -> bool:
        return is_within(self.policy.workspace, os.path.realpath(self.services.workspace / os.path.expanduser(folder)))

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        options = self.options
        if (
            self._is_in_scope
            and options.capture_top_level_runs
            and not context.parent
            and _passes(options.allow_sessions, options.deny_sessions, context.chat_id.startswith)
            and random.random() < options.sample_rate
        ):
            # Events, because they show calls and results as every other interceptor has left them.
            context.handlers.append(Recording(self, context).observe)

    def keep(self, capture: Capture) -> None:
        content = encode_line(capture) if capture["replayable"] else b""
        if len(content) > self.options.max_capture_bytes:
            capture.update({"replayable": False, "reason": _TOO_LARGE})
        if not capture["replayable"]:
            prompt = capture["prompt"][:_EXCERPT] if isinstance(capture["prompt"], str) else ""
            left_out: dict[str, Any] = {"calls": [], "files_before": {}, "files_after": {}, "requests": []}
            content = encode_line({**capture, **left_out, "prompt": prompt, "answer": "", "variants": []})
        try:
            self._store.add(capture["id"], capture["chat_id"], content)
        except StoreError as error:
            logger.warning("This turn was not captured for shadow evals: %s", error)
        if capture["started_at"] > self._next_sweep:
            self._next_sweep = capture["started_at"] + SWEEP_SECONDS
            self.services.spawn(run_in_thread(self._store.sweep, self.options.retention_days))


class Recording:
    def __init__(self, recorder: Recorder, turn: TurnContext) -> None:
        self._recorder = recorder
        self._turn = turn
        self._started_at = time.time()
        self._stopwatch = Stopwatch()
        self._room = recorder.options.max_capture_bytes
        self._reason: str | None = None
        self._tools: set[str] = set()
        self._calls: list[Call] = []
        self._found: dict[int, tuple[str, str | None] | Unsafe] = {}
        """What each running write found. It counts once the call has succeeded, since a guard may have denied it."""
        self._before: dict[str, str | None] = {}
        self._touched: set[str] = set()
        self._written: set[str] = set()
        self._may_have_changed = False

    def observe(self, event: TurnEvent) -> None:
        if event.type not in _EVENTS:
            return
        if event.type in ("turn_end", "error"):
            self._end(event)
            return
        self._stopwatch.observe(event := innermost(event))
        if not (call := event.call):
            return
        self._tools.add(call.name)
        try:
            if self._reason is None and event.type == "tool_start":
                self._start_call(call)
            elif self._reason is None and event.type == "tool_end":
                self._end_call(call, event)
        except Unsafe as unsafe:
            self._reason = str(unsafe)

    def _start_call(self, call: ToolCallRequest) -> None:
        if call.name in WRITING_TOOLS:
            try:
                if place := self._place_of(call):
                    self._found[id(call)] = (
                        place,
                        None if place in self._touched else self._first_text(place, self._room),
                    )
            except Unsafe as unsafe:
                self._found[id(call)] = unsafe
        elif call.name not in _CHANGING_NO_FILE:
            self._may_have_changed = True

    def _end_call(self, call: ToolCallRequest, event: TurnEvent) -> None:
        found = self._found.pop(id(call), None)
        if not event.failed:
            if isinstance(found, Unsafe):
                raise found
            if found:
                self._keep_before(found[0], self._masked(found[1]))
                self._written.add(found[0])
            elif (place := self._place_of(call)) and call.name == READING_TOOL and place not in self._touched:
                # A large file is costly to redact, and a replay still has it unless it changes.
                with suppress(TooLarge):
                    text = self._first_text(place, _MAX_BYTES_ONLY_READ)
                    self._keep_before(place, text if text == event.text else self._masked(text))
        self._counted(event.text)
        self._calls.append(
            Call(name=call.name, arguments=self._masked(call.arguments), result=event.text, failed=event.failed)
        )

    def _place_of(self, call: ToolCallRequest) -> str | None:
        path = call.arguments.get(PATH_ARGUMENTS.get(call.name, ""))
        return place_of(self._recorder.policy, path) if isinstance(path, str) else None

    def _first_text(self, place: str, max_bytes: int) -> str | None:
        since = self._started_at if self._may_have_changed else None
        return text_at(self._recorder.policy.workspace, place, max_bytes, since)

    def _last_text(self, place: str) -> str | None:
        return self._counted(self._masked(text_at(self._recorder.policy.workspace, place, self._room)))

    def _keep_before(self, place: str, text: str | None) -> None:
        # After a command, a file that is absent now may have been there at the start.
        if place not in self._touched and (text is not None or not self._may_have_changed):
            self._before[place] = self._counted(text)
        self._touched.add(place)

    def _counted(self, text: str | None) -> str | None:
        """This bounds memory during the turn. The exact size is checked at its end."""
        self._room -= len(text or "")
        if self._room < 0:
            raise Unsafe(_TOO_LARGE)
        return text

    def _masked(self, value: Any) -> Any:
        secrets = self._turn.services.secrets
        return secrets.masked_text(value, known_only=not secrets.redacting)

    def _end(self, event: TurnEvent) -> None:
        turn, options, seconds = self._turn, self._recorder.options, self._stopwatch.seconds
        task_class = self._task_class()
        if not _passes(options.allow_task_classes, options.deny_task_classes, task_class.__eq__):
            return
        reason, after, earlier = self._reason or self._objection(event), {}, turn.earlier_records
        try:
            after = {} if reason else {place: self._last_text(place) for place in self._written}
        except Unsafe as unsafe:
            reason = str(unsafe)
        capture = Capture(
            v=VERSION,
            id=new_id(time.time()),
            chat_id=turn.chat_id,
            turn_id=turn.turn_id,
            started_at=self._started_at,
            workspace=self._recorder.policy.workspace,
            agent=turn.spec.name,
            actor=turn.agent_name,
            model=turn.model,
            task_class=task_class,
            variants=[variant["name"] for variant in options.variants],
            replayable=reason is None,
            reason=reason and self._masked(reason),
            prompt=self._masked(turn.prompt),
            history={"records": len(earlier), "last_created_at": earlier[-1]["created_at"] if earlier else None},
            calls=self._calls,
            files_before=self._before,
            files_after=after,
            answer=self._masked(event.result.output) if event.result and not reason else "",
            requests=[(model, usage) for model, usage in turn.spending.requests],
            seconds=seconds,
        )
        self._recorder.keep(capture)

    def _task_class(self) -> str:
        if stated := self._turn.metadata.get("task_class"):
            return str(stated)[:64]
        if not self._tools:
            return "chat"
        return next((name for name, tools in _TASK_CLASSES.items() if tools & self._tools), "other")

    def _objection(self, event: TurnEvent) -> str | None:
        """What a replay of the prompt alone could not reproduce."""
        turn = self._turn
        if not event.result:
            return "the turn failed or was interrupted, so it has no answer to compare with"
        if not isinstance(event.result.output, str):
            return "the turn had an output schema"
        if turn.earlier_records and turn.earlier_records[-1]["turn_id"] == turn.turn_id:
            return "the turn was resumed after a restart, so its start is missing"
        if turn.is_steered:
            return "another message joined the turn while it ran"
        return None
