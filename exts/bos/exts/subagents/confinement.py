"""Keeps a subagent from using tools that the agent that asked it does not have."""

import dataclasses
from collections.abc import Collection

from bos.core import Agent, AgentSpec, TurnContext


async def confined(agent: Agent, caller: TurnContext, offered: Collection[str]) -> Agent:
    """`agent`, less what `caller` lacks. `offered` names the caller's tools, apart from hidden ones."""
    spec, equipment = await agent.prepare()
    hidden = [name for name, tool in equipment.tools.items() if tool.extension.metadata.get("hidden")]
    excess = sorted(equipment.tools.keys() - {*offered, *caller.spec.allowed_tools(hidden)})
    if not excess:
        return agent

    async def resolve() -> AgentSpec:
        return dataclasses.replace(spec, tools={**spec.tools, "disabled": [*spec.tools.get("disabled", ()), *excess]})

    return Agent(agent.name, caller.services, resolve)
