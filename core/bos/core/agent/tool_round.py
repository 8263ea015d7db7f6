"""Runs the tool calls of one reply."""

import asyncio
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bos.core.agent.assembly import INTERRUPTED
from bos.core.agent.history import History
from bos.core.agent.interceptors import Chain
from bos.core.agent.tool import Tool
from bos.core.contexts import ToolContext, TurnContext
from bos.core.errors import AbortTurn, BosError, ToolError, did_you_mean
from bos.core.llm import ToolCallRequest
from bos.core.outputs import MAX_RESULT_CHARACTERS
from bos.core.text import clean_json, clean_text
from bos.core.threads import run_in_thread

_MAX_CONCURRENT_CALLS = 16
_NOT_APPROVED = "Error: the turn was interrupted while the call waited for approval, so it did not go ahead."


class GuardedTools(NamedTuple):
    """The checks, interceptors and redaction around one call."""

    tools: Mapping[str, Tool]
    interceptors: Chain

    async def admit(self, call: ToolCallRequest, turn: TurnContext) -> TurnContext:
        """The call's own view of the turn. Its `tool_result` is set if the call must not run."""
        context = copy.copy(turn)
        context.tool_call = ToolCallRequest(call.id, call.name, clean_json(call.arguments), call.metadata, call.problem)
        await self._validate(context)
        if context.tool_result is None and self.interceptors.has("before_tool"):
            await self.interceptors.run("before_tool", context)
            if context.tool_result is None:
                await self._validate(context)
        return context

    async def _validate(self, context: TurnContext) -> None:
        call = context.tool_call
        assert call
        try:
            if call.problem:
                raise ToolError(call.problem)
            if call.name not in self.tools:
                raise ToolError(f"there is no tool {call.name!r}.{did_you_mean(call.name, self.tools)}")
            context.tool = self.tools[call.name].extension
            await self.tools[call.name].load()
            call.arguments = self.tools[call.name].checked(call.arguments)
        except BosError as error:
            context.fail_call(error)

    async def run(self, context: TurnContext) -> str:
        call = context.tool_call
        assert call
        if context.tool_result is None:
            try:
                context.tool_result = await self.tools[call.name].call(call.arguments, ToolContext(context, call))
            except AbortTurn:
                raise
            except BosError as error:
                context.fail_call(error)
        context.tool_result = context.services.secrets.redact(str(context.tool_result))
        await self.interceptors.run("after_tool", context)
        return clean_text(str(context.tool_result))


class ToolRound(NamedTuple):
    tools: Mapping[str, Tool]
    interceptors: Chain
    history: History
    turn: TurnContext

    @property
    def guarded(self) -> GuardedTools:
        return GuardedTools(self.tools, self.interceptors)

    async def run(self, calls: Sequence[ToolCallRequest]) -> None:
        for batch in self._batches(calls):
            # Every call of a batch passes the guards before any of them starts.
            admitted = [(call, await self.guarded.admit(call, self.turn)) for call in batch]
            if len(admitted) == 1:
                await self._run(*admitted[0])
                continue
            try:
                async with asyncio.TaskGroup() as group:
                    for call, context in admitted:
                        group.create_task(self._run(call, context))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from errors.exceptions[0].__cause__

    def _batches(self, calls: Sequence[ToolCallRequest]) -> Iterator[list[ToolCallRequest]]:
        """Neighbouring parallel-safe calls run together; any other runs alone, in the model's order."""
        batch: list[ToolCallRequest] = []
        batch_is_open = False
        for call in calls:
            parallel_safe = call.name in self.tools and self.tools[call.name].parallel_safe
            if batch and not (parallel_safe and batch_is_open and len(batch) < _MAX_CONCURRENT_CALLS):
                yield batch
                batch = []
            batch.append(call)
            batch_is_open = parallel_safe
        yield batch

    async def _run(self, asked: ToolCallRequest, context: TurnContext) -> None:
        call = context.tool_call
        self.turn.emit("tool_start", call=call)
        if context.tool_result is None:
            self.history.if_interrupted(asked.id, INTERRUPTED)
        try:
            text = await self.guarded.run(context)
        except asyncio.CancelledError:
            if context.awaits_approval:
                self.history.if_interrupted(asked.id, _NOT_APPROVED)
            raise
        if len(text) > MAX_RESULT_CHARACTERS:
            text = await run_in_thread(context.services.outputs.shorten, text)
        await self.history.add_result(asked.id, text)
        self.turn.emit("tool_end", text, call=call, failed=context.error is not None)
