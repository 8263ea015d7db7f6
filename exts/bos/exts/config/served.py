"""The configuration over MCP."""

import re
from typing import Any, cast

from bos.core import ToolContext, ToolError
from bos.exts.mcp_server.contract import pep_mcp_tool
from bos.sdk import BosApp, Settings, Workspace, change_setting

# Other keys can run code, grant permissions or send credentials elsewhere.
_CHANGEABLE = re.compile(
    r"(agent\.defaults|agents\.[\w-]+)\.(model|reasoning_effort|max_tokens|max_iterations)|options\.(tui|pruning)\.\w+"
)


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def bos_config_list(context: ToolContext) -> dict[str, Any]:
    """List what the config sets, with secrets masked."""
    async with Settings.of(_workspace(context)) as settings:
        return settings.values()


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def bos_config_get(context: ToolContext, key: str) -> dict[str, Any]:
    """Get a value or a table of the config, with secrets masked.

    Args:
        key: A dotted key, such as agent.defaults.model
    """
    async with Settings.of(_workspace(context)) as settings:
        return {"key": key, "value": settings.get(key)}


@pep_mcp_tool
async def bos_config_set(context: ToolContext, key: str, value: str | bool | int) -> dict[str, Any]:
    """Set an agent's model, reasoning_effort, max_tokens or max_iterations. It applies from the next start.

    Args:
        key: A dotted key, such as agent.defaults.model
    """
    return await _change(context, key, value)


@pep_mcp_tool
async def bos_config_unset(context: ToolContext, key: str) -> dict[str, Any]:
    """Remove a key that bos_config_set can set."""
    return await _change(context, key, None)


async def _change(context: ToolContext, key: str, value: Any) -> dict[str, Any]:
    if not _CHANGEABLE.fullmatch(key):
        raise ToolError(f"{key[:200]!r} cannot be changed over MCP. The user can run: boscli config set")
    return await change_setting(_workspace(context), key, value)


def _workspace(context: ToolContext) -> Workspace:
    """As its files are now."""
    workspace = cast(BosApp, context.services.agents).workspace
    return workspace.recipe.load() if workspace.recipe else workspace
