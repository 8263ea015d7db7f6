"""Decides, for each tool call of an isolated run, whether the copy contains its effects."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator

from bos.core import (
    ApprovalRequest,
    Approver,
    BosError,
    Decision,
    Services,
    Stage,
    ToolCallRequest,
    ToolContext,
    TurnContext,
)
from bos.exts.evaluation.file_tools import PATH_ARGUMENTS, WRITING_TOOLS
from bos.exts.evaluation.isolation.copies import Copy
from bos.exts.tools.contract import is_within, policy_for

_ASKING_FOR_THEMSELVES = (*WRITING_TOOLS, "Bash", "BashJob")
# They change nothing here, but send text elsewhere.
_OUTWARD = ("WebFetch", "WebSearch")
_CHANGING_STATE = ("Remember", "Forget", "Schedule")
_READING_STATE = ("Recall",)


class Containment:
    """The last interceptor of an isolated app, and its approver."""

    stages = ("before_tool",)

    def __init__(self, real: Services, copy: Copy, approve: Approver | None, label: str) -> None:
        self._real = real
        self._copy = copy
        self._approve = approve
        self._label = label
        self._waiters = 0
        self.waited = 0.0
        """The seconds spent on the copy or on a person, which are not the model's doing."""

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        """Subagents may wait at the same time, and that counts once."""
        if not self._waiters:
            self._since = time.monotonic()
        self._waiters += 1
        try:
            yield
        finally:
            self._waiters -= 1
            if not self._waiters:
                self.waited += time.monotonic() - self._since

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        call, tool = context.tool_call, context.tool
        if not (call and tool) or context.tool_result is not None:
            return
        if call.name in _CHANGING_STATE:
            context.deny("this run is a trial, which cannot change memories or schedules")
            return
        with self._waiting():
            await self._copy.ready(for_commands=call.name == "Bash")
        self._redirect(call, context.services)
        is_known = tool.metadata.get("read_only") or tool.metadata.get("requires_approval")
        try:
            if call.name in _READING_STATE:
                context.tool_result = await self._call_really(call, context)
            elif call.name in _OUTWARD or not (is_known or call.name in _ASKING_FOR_THEMSELVES):
                await ToolContext(context, call).require_approval(f"{call.name} may have effects outside the copy")
        except BosError as error:
            context.fail_call(error)

    async def approve(self, request: ApprovalRequest) -> Decision | bool | None:
        if self._is_contained(request):
            return "once"
        if not self._approve:
            return None
        with self._waiting():
            return await self._approve(dataclasses.replace(request, reason=f"{self._label}: {request.reason}"))

    def _redirect(self, call: ToolCallRequest, services: Services) -> None:
        """A chat's earlier turns, or a link, may have shown the model the way to the real workspace."""
        if call.name == "Bash" and isinstance(command := call.arguments.get("command"), str):
            call.arguments["command"] = self._copy.relocate(command)
        key = PATH_ARGUMENTS.get(call.name, "")
        if not isinstance(written := call.arguments.get(key), str) or "\0" in written:
            return
        policy, original = policy_for(services), self._copy.snapshot.policy.workspace
        path = policy.resolve(written)
        is_free = call.name not in WRITING_TOOLS and not policy.objection(written)
        if is_within(path, original) and not is_within(path, policy.workspace) and not is_free:
            path = call.arguments[key] = os.path.normpath(self._copy.workspace / os.path.relpath(path, original))
        if call.name in WRITING_TOOLS and is_within(path, policy.workspace):
            self._copy.written.add(os.path.relpath(path, policy.workspace))

    def _is_contained(self, request: ApprovalRequest) -> bool:
        call, services = request.call, request.turn.services
        if call.name in WRITING_TOOLS:
            return not (request.protected or policy_for(services).objection(str(call.arguments.get("path"))))
        tables = services.registry.tables
        is_sandboxed = tables.get("ep_tool", {}).get("Bash", {}).get("sandbox") == "Bubblewrap"
        openings = tables.get("pep_sandbox", {}).get("Bubblewrap", {})
        return call.name == "Bash" and is_sandboxed and not (openings.get("network") or openings.get("writable"))

    async def _call_really(self, call: ToolCallRequest, context: TurnContext) -> str | None:
        _, equipment = await self._real.agents.agent(context.spec.name).prepare()
        if not (tool := equipment.tools.get(call.name)):
            return None
        with self._real.registry.active():
            return await tool.call(call.arguments, ToolContext(context, call))
