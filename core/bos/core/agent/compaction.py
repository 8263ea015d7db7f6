"""Replaces a long chat's context with a summary. It runs between rounds only, and the store keeps the original."""

from dataclasses import replace
from typing import NamedTuple

from bos.core.agent.assembly import estimate_tokens, note_tokens
from bos.core.agent.equipment import Equipment
from bos.core.agent.history import History
from bos.core.contexts import TurnContext
from bos.core.errors import AbortTurn, BosError, ProviderError, describe_exception
from bos.core.events import AgentResult
from bos.core.extensions.registry import blaming
from bos.core.llm import Message
from bos.core.models.window import TooLongForFallback
from bos.core.text import clean_text

_SMALLEST_BUDGET = 1000
_WORTH_A_SUMMARY = 500
_UNDER_WAY = "The request that follows is under way. Go on from where this summary ends, and do not repeat its steps."


class Compaction(NamedTuple):
    """The estimated size of a chat's context. The two are equal if it was too short to summarise."""

    tokens_before: int
    tokens_after: int


class Compactor:
    def __init__(self, context: TurnContext, history: History, equipment: Equipment) -> None:
        self._context = context
        self._history = history
        self._equipment = equipment
        self._has_failed = False

    async def keep_within_budget(self) -> bool:
        context = self._context
        limit = context.services.llm.chat_budget(context)
        if context.tokens <= limit or self._has_failed:
            return False
        # An interceptor may have trimmed them.
        context.tokens = estimate_tokens(context.messages) + note_tokens(context.notes)
        bound = (
            f"max_tokens ({limit})" if limit == context.spec.max_tokens else f"the context window of {context.model}"
        )
        return context.tokens > limit and await self._compact(f"has outgrown {bound}", limit)

    async def after_overflow(self, error: BosError) -> bool:
        context = self._context
        if isinstance(error, TooLongForFallback):
            context.model = error.model  # the one that failed could not write the summary either
        budget = min(estimate_tokens(context.messages) // 2, context.services.llm.chat_budget(context))
        return await self._compact("does not fit in the model's context", budget)

    async def between_turns(self) -> Compaction:
        """Summarise whatever the budget. A failure raises."""
        context = self._context
        before, carried = context.tokens, await self._equipment.summary_sections(context)
        staying = estimate_tokens([{"content": each} for each in carried])
        if len(context.messages) > 1 and before > max(2 * staying, _WORTH_A_SUMMARY):
            summary = await self._summary(context.messages, context.services.llm.chat_budget(context))
            await self._history.add_summary(clean_text("\n\n".join([summary, *carried])))
        return Compaction(before, context.tokens)

    async def _compact(self, why: str, budget: int) -> bool:
        """False if it cannot help, or fails."""
        context, prompt = self._context, self._history.prompt
        carried = await self._equipment.summary_sections(context)
        staying = [*([prompt] if prompt else ()), *({"content": each} for each in carried)]
        if 2 * estimate_tokens(staying) >= estimate_tokens(context.messages):
            return False  # the prompt, the plan and their like stay, whatever else goes
        context.emit("notice", f"The chat {why}; summarising it.")
        not_begun = context.messages[-1] is prompt
        try:
            summary = await self._summary(context.messages[:-1] if not_begun else context.messages, budget)
        except AbortTurn:
            raise
        except BosError as error:
            self._has_failed = True
            context.emit("notice", f"The summary failed, so the chat stays as it is: {error}")
            return False
        sections = [summary, *carried, prompt and not not_begun and _UNDER_WAY]
        await self._history.add_summary(clean_text("\n\n".join(each for each in sections if isinstance(each, str))))
        return True

    async def _summary(self, messages: list[Message], budget: int) -> str:
        consolidator = await self._context.services.get("consolidator")
        try:
            with blaming("The consolidator"):
                summary = await consolidator.consolidate(messages, model=self._context.model, max_tokens=budget)
        except ProviderError as error:
            if error.overflow and budget > _SMALLEST_BUDGET:
                return await self._summary(messages, budget // 2)
            raise
        if not isinstance(summary, str) or not summary.strip():
            raise BosError("The consolidator gave no text.")
        if estimate_tokens([{"content": summary}]) >= estimate_tokens(messages):
            raise BosError("The consolidator's summary is no shorter than the chat.")
        return summary


async def compact_between_turns(equipment: Equipment, run: TurnContext) -> Compaction:
    services, store = run.services, run.services.chat_store
    run.emit("turn_start", model=run.model)
    try:
        async with services.holding_chat(run.chat_id):
            records = await store.read(run.chat_id)
            # The summary joins the last turn: the chat gains no turn, and one that was cut off can still go on.
            context = replace(run, turn_id=(records[-1]["turn_id"] if records else None) or run.turn_id)
            history = History(context)
            try:
                await history.load()
                compaction = await Compactor(context, history, equipment).between_turns()
            finally:
                await history.close()
    except BaseException as error:
        run.error = error
        run.emit("error", services.secrets.redact(describe_exception(error)), usage=run.usage)
        raise
    run.emit("turn_end", result=AgentResult("", 0, run.usage, run.turn_id, "stop"), usage=run.usage)
    return compaction
