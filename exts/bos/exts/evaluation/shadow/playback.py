"""Stands between a replay and the world. It decides before `[permissions]` is asked, so no setting opens a way out."""

import os

from bos.core import ApprovalRequest, Stage, ToolCallRequest, ToolError, TurnContext
from bos.exts.evaluation.file_tools import PATH_ARGUMENTS, READING_TOOL, SEARCHING_TOOLS, WRITING_TOOLS
from bos.exts.evaluation.isolation.listing import is_own
from bos.exts.evaluation.shadow import stage as staging
from bos.exts.evaluation.shadow.snapshots import TOOLS_WITHIN_THE_CHAT
from bos.exts.tools.contract import is_within, policy_for

MAX_NOTED = 50


class Playback:
    """An interceptor. File tools work on the copy; any other call gets its recorded result or a refusal."""

    stages = ("before_tool",)

    def __init__(self, stage: staging.Stage) -> None:
        self._stage = stage
        self._unused = list(stage.capture["calls"])
        self._written: set[str] = set()
        self.missing_files: list[str] = []
        self.recorded_calls: list[str] = []
        self.refused_calls: list[str] = []

    async def approve(self, request: ApprovalRequest) -> bool:
        """Only calls that `intercept` has let through get here."""
        return not request.protected

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        call, tool = context.tool_call, context.tool
        if not (call and tool) or context.tool_result is not None:
            return
        is_contained = tool.origin.kind == "built-in" and (
            call.name in TOOLS_WITHIN_THE_CHAT or self._stays(context, call)
        )
        if not is_contained and not self._play(context, call):
            self.refused_calls.append(call.name)
            context.deny("this is a replay, which can repeat only the calls that were recorded. Go on without it")

    def _play(self, context: TurnContext, call: ToolCallRequest) -> bool:
        same = (each for each in self._unused if (each["name"], each["arguments"]) == (call.name, call.arguments))
        if not (recorded := next(same, None)):
            return False
        self._unused.remove(recorded)
        self.recorded_calls.append(call.name)
        context.error = ToolError(recorded["result"]) if recorded["failed"] else None
        context.tool_result = recorded["result"]
        return True

    def _stays(self, context: TurnContext, call: ToolCallRequest) -> bool:
        """Whether it is a file tool's call that stays in the copy. What it will miss there is noted."""
        is_search = call.name in SEARCHING_TOOLS
        if not (is_search or call.name in (READING_TOOL, *WRITING_TOOLS)):
            return False
        policy, key = policy_for(context.services), PATH_ARGUMENTS[call.name]
        written, original = str(call.arguments.get(key, ".")), self._stage.capture["workspace"]
        if call.name == "GlobSearch" and _leaves_its_folder(str(call.arguments.get("pattern"))):
            return False
        try:
            real = policy.resolve(written)
            if is_within(real, policy.outputs):  # the rest of one of the replay's own long results
                return call.name not in WRITING_TOOLS
            if not is_within(real, policy.workspace) and is_within(real, original):
                written = os.path.relpath(real, original)
                real = policy.resolve(written)
        except (ValueError, OSError, RecursionError):
            return False
        place = os.path.relpath(real, policy.workspace)
        if not is_within(real, policy.workspace) or policy.objection(written) or is_own(place):
            return False
        if is_search:
            lacking = [each for each in self._stage.lacking_under(place) if each not in self._written]
        elif call.name == "WriteFile":
            lacking = []
        else:
            lacking = [place] if place not in self._written and self._stage.lacks(place) else []
        is_unaffected = not self._written if is_search else call.name == READING_TOOL
        if lacking and is_unaffected and self._play(context, call):
            return True
        if call.name in WRITING_TOOLS:
            self._written.add(place)
        self.note_missing(lacking)
        call.arguments[key] = written
        return True

    def note_missing(self, places: list[str]) -> None:
        self.missing_files = list(dict.fromkeys([*self.missing_files, *places]))[:MAX_NOTED]


def _leaves_its_folder(pattern: str) -> bool:
    return pattern.startswith(("/", "~")) or ".." in pattern.split("/")
