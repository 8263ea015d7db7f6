"""`options.codebase_context` in each turn. A subagent's calls count towards the turn that delegated to it."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from bos.core import AgentPlugin, Stage, ToolContext, TurnContext, TurnInterceptor, run_in_thread
from bos.exts.tools.contract import has_outdated_copy
from bos.exts.workspace.notes import PARTIAL, describe, quoted
from bos.exts.workspace.options import TOOL, works_with_files
from bos.exts.workspace.scanner import Scanner
from bos.exts.workspace.watch import Watch

_DELEGATE = "AskSubagent"


class Tracker(AgentPlugin):
    stages = ("before_tool", "after_tool", "final_response", "error")

    def __init__(self, scanner: Scanner, options: Mapping[str, Any]) -> None:
        self._scanner = scanner
        self._options = options
        # By a turn's spending, which every copy of its context shares and which ends with it.
        self._watches: WeakKeyDictionary[object, Watch] = WeakKeyDictionary()

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self]

    async def get_turn_note(self, context: TurnContext) -> str | None:
        has_files = works_with_files(context)
        if context.parent or not (
            has_files or (self._options["strict_on_child_spawn"] and context.has_tool(_DELEGATE))
        ):
            return None
        start = await self._scanner.listing()
        previous = self._scanner.snapshots.of_chat(context.chat_id) if context.earlier_records else None
        watch = self._watches[context.spending] = Watch.begin(previous, start)
        if not (has_files and self._options["inject_in_prompt"]):
            return None
        lines = ["Files changed by someone else since your last turn:", describe(watch.changes)] * watch.is_stale
        is_partial = start.cut_at or (previous and previous.cut_at)
        return "\n".join([*lines, PARTIAL] if is_partial else lines)

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        if not (watch := self._watches.get(context.root.spending)):
            return
        if (call := context.tool_call) is None:
            if not context.parent:
                await self._finish(watch, context, was_told=stage == "final_response")
        elif stage == "after_tool":
            watch.call_ended((context.turn_id, call.id))
            if call.name == TOOL and not context.error:
                await self._look_again(watch)
                watch.is_stale = False
        elif call.name == _DELEGATE and self._options["strict_on_child_spawn"]:
            await self._guard_delegation(watch, context)
        elif context.tool and not context.tool.metadata.get("read_only"):
            if call.name == "EditFile" and watch.changes.changed and self._options["stale_policy"] == "suppress_risky":
                await self._guard_edit(watch, ToolContext(context, call))
            if context.tool_result is None:
                watch.call_began((context.turn_id, call.id))

    async def _guard_edit(self, watch: Watch, context: ToolContext) -> None:
        try:
            real = self._scanner.policy.resolve(context.call.arguments["path"])
        except (KeyError, ValueError, OSError, RecursionError):  # the tool says what is wrong
            return
        name = real.removeprefix(watch.start.root)
        can_mend = name in watch.changes.changed and context.turn.has_tool("ReadFile")
        if can_mend and await run_in_thread(has_outdated_copy, context, real):
            context.turn.deny(f"someone else has changed {quoted(name)} since you read it. Read it again first.")

    async def _guard_delegation(self, watch: Watch, context: TurnContext) -> None:
        await self._look_again(watch)
        if watch.is_stale:
            way_out = (
                f"Call {TOOL}, then try again" if context.has_tool(TOOL) else "Do it yourself, or in the next turn"
            )
            context.deny(
                f"your view of the workspace is stale (strict_on_child_spawn). {way_out}. "
                f"Files changed by someone else:\n{describe(watch.changes)}"
            )

    async def _look_again(self, watch: Watch) -> None:
        watch.notice(await self._scanner.listing(self._options["min_refresh_interval_seconds"]))

    async def _finish(self, watch: Watch, context: TurnContext, *, was_told: bool) -> None:
        del self._watches[context.spending]
        end = await self._scanner.listing() if watch.may_have_written else watch.start
        if (known := watch.known(end, was_told=was_told)) != watch.previous:
            self._scanner.snapshots.save(context.chat_id, known)
