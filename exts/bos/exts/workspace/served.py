"""The workspace snapshot over MCP."""

from typing import Any

from bos.core import ToolContext, ToolError
from bos.exts.mcp_server.contract import allowed_roots, pep_mcp_tool


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def bos_get_workspace_snapshot(context: ToolContext) -> dict[str, Any]:
    """Get the workspace's path, file count, git state and checkpoints."""
    from bos.exts.tools.contract import is_within
    from bos.exts.workspace.observer import ObserverOff, snapshot

    workspace = str(context.workspace.resolve())
    if not any(is_within(workspace, root) for root in allowed_roots(context.services)):
        raise ToolError("The snapshot names files of the whole workspace. Add it to options.mcp_server.allowed_roots.")
    try:
        return await snapshot(context.services)
    except ObserverOff as error:
        raise ToolError(str(error)) from None
