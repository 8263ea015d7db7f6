"""One turn: ask the model, run the tools that it calls, and go on until it answers."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from bos.core.agent.assembly import note_tokens, with_system_prompt
from bos.core.agent.calls import normalise_calls
from bos.core.agent.compaction import Compactor
from bos.core.agent.equipment import Equipment
from bos.core.agent.history import History
from bos.core.agent.notes import NotedPrompt, wrap_notes
from bos.core.agent.prompts import Prompt
from bos.core.agent.structured import OutputSchema
from bos.core.agent.tool_round import ToolRound
from bos.core.contexts import TurnContext
from bos.core.errors import AbortTurn, BosError, OutputError, ProviderError, describe_exception
from bos.core.events import AgentResult
from bos.core.llm import LLMResponse
from bos.core.text import clean_text

Steering = Callable[[], Sequence[tuple[str, Prompt]]]

_OUT_OF_STEPS = (
    "You have used all the tool calls allowed in this turn. Answer now from what you have: say what you found or "
    "did, and what is left."
)
_REFUSALS = (400, 404, 413, 415, 422)


class Turn:
    def __init__(
        self,
        equipment: Equipment,
        context: TurnContext,
        schema: OutputSchema | None,
        llm_args: Mapping[str, Any],
        steering: Steering | None,
    ) -> None:
        self._spec = context.spec
        self._equipment = equipment
        self._context = context
        self._schema = schema
        self._llm_args = llm_args
        self._steering = steering
        self._history = History(context)
        self._compactor = Compactor(context, self._history, equipment)
        self._noted = NotedPrompt(context, self._history)
        self._intercept = equipment.interceptors.run
        self._emit = context.emit

    async def run(self) -> AgentResult:
        context = self._context
        self._emit("turn_start", model=context.model)
        try:
            async with context.services.holding_chat(context.chat_id):
                try:
                    await self._history.load()
                    if (answer := self._history.stored_answer()) is None:
                        await self._prepare()
                        result = await self._answer(*await self._work())
                    else:
                        result = self._result(self._output(LLMResponse(answer)), "stop")
                finally:
                    await self._history.close()
        except BaseException as error:
            await self._report_failure(error)
            raise
        self._emit("turn_end", result=result, usage=result.usage)
        return result

    async def _prepare(self) -> None:
        context = self._context
        instruction = self._schema.instruction if self._schema else ""
        context.system_prompt = await self._equipment.system_prompt(context, instruction)
        await self._intercept("prepare", context)
        if requester := context.metadata.get("requester"):
            context.system_prompt += f"\n\nWho is asking, as data: {json.dumps(requester, ensure_ascii=False)}"
        await self._compactor.keep_within_budget()
        await self._history.begin()
        if notes := await self._equipment.turn_notes(context):
            context.notes = wrap_notes(notes, context)
            context.tokens += note_tokens(context.notes)

    async def _work(self) -> tuple[LLMResponse, str]:
        """The tool loop. Returns the reply that ended it, and why it ended."""
        context = self._context
        tool_round = ToolRound(self._equipment.tools, self._equipment.interceptors, self._history, context)
        for _ in range(self._spec.max_iterations):
            for message_id, prompt in self._steering() if self._steering else ():
                await self._history.add_steering(message_id, prompt)
            response = await self._ask()
            if not response.tool_calls:
                return response, response.finish_reason
            await self._history.add_reply(response)
            await tool_round.run(response.tool_calls)
        await self._intercept("max_iteration", context)
        self._emit("notice", f"Stopped after max_iterations ({self._spec.max_iterations}); the answer may be partial.")
        response = await self._ask(_OUT_OF_STEPS)
        if not (response.content or "").strip():
            last_result = next((each["content"] for each in reversed(context.messages) if each["role"] == "tool"), "")
            response.content = (
                f"I stopped after {self._spec.max_iterations} rounds of tool calls, without a final answer. "
                f"The last result was:\n{last_result[:2000]}"
            )
            self._emit("text", response.content)
        return response, "max_iterations"

    async def _answer(self, response: LLMResponse, finish_reason: str) -> AgentResult:
        """Check the answer, with one chance to correct it, and store it."""
        context = self._context
        try:
            output = self._output(response)
        except OutputError as error:
            if response.finish_reason in ("length", "content_filter"):
                raise
            self._emit("discard")
            self._emit("notice", f"{error} Asking again.")
            if response.content:
                context.messages.append({"role": "assistant", "content": response.content})
            response = await self._ask(f"{error} Give the answer again.")
            output = self._output(response)
            finish_reason = finish_reason if finish_reason == "max_iterations" else response.finish_reason
        context.output = response.content
        await self._intercept("final_response", context)
        if context.output != response.content:
            response.content = clean_text(context.output or "")
            output = self._output(response)
            self._emit("discard")
            self._emit("text", response.content)
        await self._history.add_reply(response)
        finish_reason = finish_reason if finish_reason in ("length", "content_filter", "max_iterations") else "stop"
        return self._result(output, finish_reason)

    def _result(self, output: Any, finish_reason: str) -> AgentResult:
        context = self._context
        price: Any = partial(context.services.cost, context.spending.requests)
        return AgentResult(output, context.iteration, context.usage, context.turn_id, finish_reason, price)

    def _output(self, response: LLMResponse) -> Any:
        reason = {
            "length": " The model reached its output limit; raise `max_output_tokens` in the provider's [exts] table.",
            "content_filter": " The provider's content filter stopped it; rephrase the request.",
        }.get(response.finish_reason, "")
        if not response.content or response.content.isspace():
            raise OutputError(f"The answer is empty.{reason}")
        try:
            return self._schema.parse(response.content) if self._schema else response.content
        except ValueError as error:
            raise OutputError(f"The answer does not fit the schema: {error}.{reason}") from None

    async def _ask(self, last_word: str = "") -> LLMResponse:
        """One request. With `last_word`, an instruction that is not stored, the model must answer without tools."""
        context, spec = self._context, self._spec
        context.iteration += 1
        may_compact = True
        while True:
            try:
                response = await self._request(last_word)
                break
            except (AbortTurn, ProviderError) as error:
                # Something stored must not fail every later turn, so try once without it, and once with a summary.
                refused = isinstance(error, AbortTurn) or error.status in _REFUSALS
                if refused and self._history.lighten():
                    continue
                overflow = isinstance(error, ProviderError) and error.overflow
                if not (overflow and may_compact and await self._compactor.after_overflow(error)):
                    raise
                may_compact = False
        if spec.fallback_models:
            context.model = response.model or context.model  # rather than wait for a failing model at every step
        if self._equipment.interceptors.has("after_llm"):
            response = await self._after_llm(response)
        response.tool_calls = [] if last_word else normalise_calls(response, self._history.call_ids)
        if response.tool_calls:
            self._emit("tool_pending", response.tool_calls[0].name)
        self._emit("reply", response.content or "", model=response.model, usage=response.usage)
        return response

    async def _request(self, last_word: str) -> LLMResponse:
        context, spec = self._context, self._spec
        await self._before_llm()
        if await self._compactor.keep_within_budget():
            await self._before_llm()  # guards see what is really sent
        messages = self._noted.messages() if context.notes else context.messages
        instruction = [{"role": "user", "content": last_word}] if last_word else []
        # Many servers cannot both call tools and hold to a format.
        answer_only = bool(last_word) or not context.tools
        return await context.services.llm.complete(
            [*with_system_prompt(context.system_prompt, messages), *instruction],
            model=context.model,
            fallback_models=[each for each in spec.fallback_models if each != context.model],
            max_retries=spec.max_retries,
            stall_timeout=spec.stall_timeout,
            report=self._emit,
            tools=context.tools or None,
            tool_choice="none" if last_word and context.tools else None,
            response_format=self._schema.response_format if self._schema and answer_only else None,
            **{"reasoning_effort": spec.reasoning_effort, **self._llm_args},
        )

    async def _before_llm(self) -> None:
        if self._equipment.interceptors.has("before_llm"):
            with self._noted.shown():
                await self._intercept("before_llm", self._context)

    async def _after_llm(self, response: LLMResponse) -> LLMResponse:
        context, streamed = self._context, response.content
        context.response = response
        # Interceptors see parsed arguments; what they leave is checked again, under the same ids.
        response.tool_calls = normalise_calls(response, set(self._history.call_ids))
        await self._intercept("after_llm", context)
        response = context.response
        if response.content != streamed:
            response.content = clean_text(response.content or "")
            self._emit("discard")
            self._emit("text", response.content)
        return response

    async def _report_failure(self, error: BaseException) -> None:
        cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
        self._context.error = error
        try:
            await self._intercept("error", self._context)
        except BosError as other:
            if str(other) != str(error):
                self._context.services.registry.warn(str(other))
        finally:  # a second cancellation may stop an interceptor, and the turn's end must still be told
            text = "Interrupted." if cancelled else self._context.services.secrets.redact(describe_exception(error))
            self._emit("error", text, usage=self._context.usage)
