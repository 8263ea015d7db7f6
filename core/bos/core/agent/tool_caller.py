"""Tools called by a program instead of a model."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

from bos.core.agent.agent import Agent
from bos.core.agent.interceptors import build_chain
from bos.core.agent.spec import AgentSpec
from bos.core.agent.tool import Tool
from bos.core.agent.tool_round import GuardedTools
from bos.core.contexts import TurnContext
from bos.core.errors import ToolError
from bos.core.events import EventHandler
from bos.core.extensions.modules import Extension
from bos.core.llm import ToolCallRequest
from bos.core.outputs import MAX_RESULT_CHARACTERS
from bos.core.services import Services
from bos.core.threads import run_in_thread


class ToolCaller:
    """Calls tools with a turn's checks, interceptors, approval and redaction, but with no model and no stored chat."""

    def __init__(self, services: Services, spec: AgentSpec, guarded: GuardedTools) -> None:
        self._services = services
        self._spec = spec
        self._guarded = guarded
        self._states: dict[str, dict[str, Any]] = {}
        self._one_at_a_time = asyncio.Lock()
        self.schemas = [tool.schema for tool in guarded.tools.values()]

    @classmethod
    async def of(cls, services: Services, extensions: Sequence[Extension], agent: Agent | None = None) -> Self:
        """The calls are made as `agent`. Without one, only the interceptors of `[harness]` apply."""
        registry = services.registry
        with registry.active():
            if agent:
                spec, equipment = await agent.prepare()
                interceptors = equipment.interceptors
            else:
                spec, interceptors = AgentSpec.from_table("caller", {}), await build_chain(registry, services.harness)
            tools = {each.name: Tool(each, registry, spec.tool_timeout) for each in extensions}
            for tool in tools.values():
                await tool.load()
        return cls(services, spec, GuardedTools(tools, interceptors))

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        chat_id: str,
        metadata: Mapping[str, Any] | None = None,
        on_event: EventHandler | None = None,
        whole: bool = False,
    ) -> str:
        """Calls with one `chat_id` share its state, in memory. A long result is cut, unless it is wanted `whole`."""
        services, call_id = self._services, os.urandom(8).hex()
        turn = TurnContext(
            services,
            self._spec,
            chat_id,
            turn_id=call_id,
            model=self._spec.model or "",
            prompt="",
            tools=list(self.schemas),
            metadata=dict(metadata or {}),
            state=self._states.setdefault(chat_id, {}),
            handlers=[on_event] if on_event else [],
            store_state=_store_nowhere,
        )
        tool = self._guarded.tools.get(name)
        with services.registry.active():
            async with self._one_at_a_time if tool and not tool.parallel_safe else nullcontext():
                context = await self._guarded.admit(ToolCallRequest(call_id, name, dict(arguments)), turn)
                text = await self._guarded.run(context)
        if len(text) > MAX_RESULT_CHARACTERS and not whole:
            text = await run_in_thread(services.outputs.shorten, text)
        if context.error:
            raise ToolError(text.removeprefix("Error: ")) from context.error
        return text


async def _store_nowhere(state: dict[str, Any]) -> None:
    """`save_state` also updates the turn's own `state`, which is the only copy here."""
