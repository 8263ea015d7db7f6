"""Joins flow awareness to agents, MCP, HTTP and the terminal UI."""

from collections.abc import Iterable, Mapping
from typing import Any

from bos.core import AgentPlugin, HarnessPlugin, Services, ToolContext, ToolRegistry, TurnContext, ep_plugin, hookimpl
from bos.exts.flow.options import SECTION, options_of, section_type
from bos.exts.flow.status import FLOW_EVENTS, status_as_text, status_of
from bos.exts.logs.contract import Recent
from bos.exts.mcp_server.contract import pep_mcp_tool
from bos.exts.tui.contract import Tui, pep_tui_command

_PATH = "/v1/flow-awareness/status"


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {SECTION: section_type()}


@ep_plugin(name="FlowAwareness", always=True, when=SECTION, filtered_tools=True)
class FlowAwareness(HarnessPlugin, AgentPlugin):
    """Opens each turn with the chat's recent file and terminal activity."""

    async def setup(self, services: Services) -> None:
        self._options = options_of(services)

    def register_tools(self, registry: ToolRegistry) -> None:
        for tool in (get_flow_awareness_status, list_recent_flow_awareness_events) if self._options.enabled else ():
            registry(parallel_safe=True, read_only=True)(tool)

    async def get_turn_note(self, context: TurnContext) -> str | None:
        if not self._options.enabled:
            return None
        from bos.exts.flow.note import timeline_note

        return await timeline_note(context, self._options)


# An agent sees its own chat only: the ids of others may name people.
async def get_flow_awareness_status(context: ToolContext) -> dict[str, Any]:
    """Get flow awareness's settings and this chat's recent events."""
    return await status_of(context.services, context.chat_id)


async def list_recent_flow_awareness_events(context: ToolContext) -> Recent:
    """List how much flow awareness added to this chat's recent turns."""
    return await FLOW_EVENTS.recent(context.services, context.chat_id)


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def bos_get_flow_awareness_status(context: ToolContext) -> dict[str, Any]:
    """Get flow awareness's settings, and how much it added to recent turns."""
    return await status_of(context.services)


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds GET /v1/flow-awareness/status."""
    from bos.gateway import Call, Endpoint

    async def flow_awareness_status(call: Call) -> Any:
        """Flow awareness's settings, and how much it added to recent turns."""
        return await status_of(call.runtime.app.services)

    return [Endpoint("GET", _PATH, flow_awareness_status)]


@pep_tui_command(name="flow-awareness")
async def show_flow_awareness(tui: Tui, argument: str) -> None:
    """Show flow awareness's settings and recent events."""
    tui.say(status_as_text(await tui.request("GET", _PATH), "the gateway"))
