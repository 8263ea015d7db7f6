"""The agents that a binding lets one delegate to, and their list in the prompt."""

from collections.abc import Mapping
from typing import Any

from bos.core import Services, did_you_mean, select

_DESCRIPTION_CHARACTERS = 300


def roles_of(binding: Mapping[str, Any], services: Services) -> dict[str, str]:
    """Each role's description."""
    agents = services.agents.agent_descriptions()
    for key in ("enabled", "disabled"):
        for pattern in binding[key]:
            if "*" not in pattern and not select(agents, [pattern]):
                services.registry.warn(
                    f"Agent {binding['agent_name']!r}: SubagentPlugin.{key} names {pattern!r}, which is not an agent."
                    f"{did_you_mean(pattern, agents)}"
                )
    return {name: agents[name] for name in select(agents, binding["enabled"], binding["disabled"])}


def listing(roles: Mapping[str, str], services: Services) -> str:
    limit = services.capability_limit
    lines = [
        f"- {name}: {' '.join(description.split())[:_DESCRIPTION_CHARACTERS]}".removesuffix(": ")
        for name, description in list(roles.items())[:limit]
    ]
    if len(roles) > limit:
        lines.append(f"({len(roles) - limit} more are not listed.)")
    return "\n".join(["Roles for AskSubagent:", *lines])
