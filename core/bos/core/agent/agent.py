"""The object that surfaces run turns on."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

from bos.core.agent.compaction import Compaction, compact_between_turns
from bos.core.agent.equipment import Equipment, equip
from bos.core.agent.prompts import Attachment, Prompt, build_prompt
from bos.core.agent.spec import AgentSpec
from bos.core.agent.structured import OutputSchema
from bos.core.agent.turn import Steering, Turn
from bos.core.contexts import TurnContext
from bos.core.errors import ConfigError
from bos.core.events import AgentResult, EventHandler, TurnEvent
from bos.core.services import Services
from bos.core.spending import Spending, current_spending
from bos.core.text import clean_json, clean_text


class TurnOptions(TypedDict, total=False):
    attachments: Sequence[Attachment]
    """Paths of images or text files, or URLs of images."""
    schema: type | dict[str, Any] | None
    """A pydantic model or a JSON Schema. The output is then an instance of it."""
    llm_args: Mapping[str, Any]
    """For this turn: `model`, `reasoning_effort`, or anything else that the provider takes."""
    metadata: Mapping[str, Any]
    """JSON that is stored with the prompt and shown to interceptors. Its `requester` table also joins the prompt."""
    parent: TurnContext | None
    """The turn that delegates this one. It gets the events and the cost, and its chat's approvals apply."""
    turn_id: str
    """If the chat already has this turn, it goes on from its last stored step, or gives its stored answer again."""
    steering: Steering
    """Asked before each request for messages that join the turn, as (id, prompt)."""


class Agent:
    """Cheap to make. Its factory runs, and its plugins are set up, in `prepare()` or the first turn."""

    def __init__(self, name: str, services: Services, resolve: Callable[[], Awaitable[AgentSpec]]) -> None:
        self.name = name
        self._services = services
        self._resolve = resolve
        self._prepared: tuple[AgentSpec, Equipment] | None = None

    async def prepare(self) -> tuple[AgentSpec, Equipment]:
        self._services.turns.require_open()
        if self._prepared is None:
            async with self._services.lock(self):
                if self._prepared is None:
                    with self._services.registry.active():
                        spec = await self._resolve()
                        for model in spec.fallback_models:  # a typo must not wait for an outage to show
                            self._services.llm.provider_of(model)
                        self._prepared = spec, await equip(spec, self._services)
        return self._prepared

    async def run(
        self, chat_id: str, prompt: Prompt, *, on_event: EventHandler | None = None, **options: Unpack[TurnOptions]
    ) -> AgentResult:
        """Run one turn of a chat. A failed turn raises; cancelling it leaves the chat ready to go on."""
        if unknown := options.keys() - TurnOptions.__annotations__.keys():
            raise TypeError(f"run() has no option {min(unknown)!r}; it has {', '.join(TurnOptions.__annotations__)}")
        if inspect.iscoroutinefunction(on_event):
            raise TypeError("on_event is called synchronously; to await in response to events, use stream()")
        if not isinstance(chat_id, str) or not chat_id:
            raise ConfigError("A chat id is a string that is not empty. Give one.")
        services = self._services
        spec, equipment = await self.prepare()
        llm_args = dict(options.get("llm_args", {}))
        parent = options.get("parent")
        context = TurnContext(
            services,
            spec,
            clean_text(chat_id),
            turn_id=options.get("turn_id") or os.urandom(8).hex(),
            model=services.llm.resolve_model(
                llm_args.pop("model", None) or spec.model or (parent.model if parent else None)
            ),
            prompt=build_prompt(prompt, options.get("attachments", ())),
            parent=parent,
            is_repeatable="turn_id" in options,
            tools=list(equipment.schemas),
            spending=Spending(parent.spending if parent else None),
            metadata=clean_json(dict(options.get("metadata", {}))),
            handlers=[on_event] if on_event else [],
        )
        services.llm.check_arguments(context.model, llm_args)
        if observers := services.registry.hook("bos_turn_event"):
            context.handlers.append(lambda event: observers(event=event))
        if parent:
            context.handlers.append(lambda event: parent.emit("subagent", event=event))
        schema = options.get("schema")
        turn = Turn(
            equipment, context, None if schema is None else OutputSchema(schema), llm_args, options.get("steering")
        )
        with _accounting(context):
            return await turn.run()

    async def compact(self, chat_id: str, *, model: str | None = None) -> Compaction:
        """Replace the chat's context with a summary, after any running turn. The store keeps the whole chat."""
        services = self._services
        spec, equipment = await self.prepare()
        model = services.llm.resolve_model(model or spec.model)
        context = TurnContext(
            services, spec, clean_text(chat_id), os.urandom(8).hex(), model, "", metadata={"surface": "compact"}
        )
        with _accounting(context):
            return await compact_between_turns(equipment, context)

    async def stream(self, chat_id: str, prompt: Prompt, **options: Unpack[TurnOptions]) -> AsyncIterator[TurnEvent]:
        """Run a turn and yield its events; the last holds the result. Closing the iterator cancels the turn."""
        events: asyncio.Queue[TurnEvent | None] = asyncio.Queue()
        task = asyncio.create_task(self.run(chat_id, prompt, on_event=events.put_nowait, **options))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


@contextmanager
def _accounting(context: TurnContext) -> Iterator[None]:
    """Within the block, requests are charged to `context`, and ledgers hear of its start and end."""
    registry = context.services.registry
    context.on_boundary = registry.hook("bos_run_event")
    token = current_spending.set(context.spending)
    try:
        with registry.active():
            yield
    finally:
        current_spending.reset(token)
