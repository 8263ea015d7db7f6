"""Makes events of what happens in turns."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from functools import partial

from bos.core import SUBCHAT, Stage, TurnContext, TurnEvent
from bos.exts.automation.rules.dispatch import Dispatcher
from bos.exts.automation.rules.events import Event, chain_in, make_event
from bos.exts.automation.rules.listeners import Listener

_TOLD = ("tool_end", "turn_end", "error")


class Watcher:
    # At `error` too, for a turn that was stopped before this had its `prepare`.
    stages = ("prepare", "error")

    def __init__(self, dispatcher: Dispatcher, listeners: Sequence[Listener]) -> None:
        self._dispatcher = dispatcher
        self.listeners = listeners
        self._names = {each.event for each in listeners}
        self._idle_times = {each.idle_seconds for each in listeners if each.event == "chat_idle"}

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        # A handler hears of the end once every guard has had its say and the answer is stored.
        is_watched = any(isinstance(each, partial) and each.func == self._observe for each in context.handlers)
        if not is_watched and SUBCHAT not in context.root.chat_id:
            context.handlers.append(partial(self._observe, context))

    def _observe(self, turn: TurnContext, happened: TurnEvent) -> None:
        if happened.type in _TOLD:
            for event in self._events(turn, happened):
                self._dispatcher.send_soon(event, self.listeners)

    def _events(self, turn: TurnContext, happened: TurnEvent) -> Iterator[Event]:
        root = turn.root
        event = partial(
            make_event,
            turn.services.secrets,
            chain=chain_in(root.metadata),
            chat_id=root.chat_id,
            turn_id=root.turn_id,
            agent=root.agent_name,
            agent_kind=root.spec.name,
            model=root.model,
            surface=str(root.metadata.get("surface") or "sdk"),
        )
        if happened.type == "tool_end":
            if happened.failed and happened.call and "tool_failed" in self._names:
                arguments = _text(turn.services.secrets.masked_text(happened.call.arguments))
                yield event("tool_failed", tool=happened.call.name, arguments=arguments, error=happened.text)
            return
        if turn.parent:
            return
        if "turn_ended" in self._names:
            if happened.result:
                yield event("turn_ended", status="completed", output=turn.output, error=None)
            else:
                is_cancelled = isinstance(turn.error, asyncio.CancelledError | KeyboardInterrupt)
                status = "cancelled" if is_cancelled else "failed"
                yield event("turn_ended", status=status, output=None, error=happened.text)
        if "token_pressure" in self._names and turn.tokens:
            budget = turn.services.llm.chat_budget(turn)
            yield event("token_pressure", tokens=turn.tokens, max_tokens=budget, percent=100 * turn.tokens // budget)
        for seconds in self._idle_times:
            yield event("chat_idle", idle_seconds=seconds)


def _text(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, default=str)
