"""How an extension offers an operation to MCP clients."""

import dataclasses
import os
from typing import Any

from bos.core import Extension, ExtensionPoint, Services, ToolRegistry
from bos.exts.mcp_server.options import options_of


class _Operations(ToolRegistry):
    """Takes the options of `ep_tool`, and two more. `runs_agent`: the operation needs a model and a permission policy.

    `queues_agent`: it needs only a model, since the gateway runs the agent.
    """

    def check(self, declaration: Any) -> None:
        options = {
            key: value for key, value in declaration.options.items() if key not in ("runs_agent", "queues_agent")
        }
        super().check(dataclasses.replace(declaration, options=options))

    def summarise(self, declaration: Any) -> tuple[str, dict[str, Any]]:
        """With no schema yet: only `serve-mcp` needs one, and every command's first run would pay for them all."""
        return ExtensionPoint.summarise(self, declaration)

    def with_schema(self, tool: Extension) -> Extension:
        if tool.point != self.name:
            return tool
        description, metadata = super().summarise(tool.load())
        return dataclasses.replace(tool, description=description, metadata=metadata)


pep_mcp_tool = _Operations(
    "pep_mcp_tool", "Operations that `boscli serve-mcp` can expose, and no agent gets. Written like an `ep_tool`."
)


def allowed_roots(services: Services) -> list[str]:
    """The real paths of the folders whose files may be served."""
    roots = options_of(services)["allowed_roots"]
    return [os.path.realpath(services.path(root, "allowed_roots", start=services.workspace)) for root in roots]
