"""The file tools' recent events, for agents, HTTP and the terminal UI."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from bos.core import AgentPlugin, HarnessPlugin, Services, ToolContext, ToolRegistry, ep_plugin, hookimpl
from bos.exts.logs.contract import Recent, recent_as_text
from bos.exts.tools.events import FILE_TOOL_EVENTS
from bos.exts.tui.contract import Tui, pep_tui_command

_SECTION = "options.file_tools"
_PATH = "/v1/file-tools/events"


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from pydantic import Field
    from typing_extensions import TypedDict

    class Options(TypedDict, total=False):
        events_tool: Annotated[bool, Field(description="Give agents the tool `list_recent_file_tool_events`.")]

    return {_SECTION: Options}


@ep_plugin(name="FileToolEvents", always=True, when=_SECTION, filtered_tools=True)
class FileToolEvents(HarnessPlugin, AgentPlugin):
    """Lets an agent list its chat's recent file tool calls."""

    async def setup(self, services: Services) -> None:
        self._is_offered: bool = services.sections[_SECTION].get("events_tool", False)

    def register_tools(self, registry: ToolRegistry) -> None:
        if self._is_offered:
            registry(parallel_safe=True, read_only=True)(list_recent_file_tool_events)


async def list_recent_file_tool_events(context: ToolContext) -> Recent:
    """List this chat's recent file tool calls, with their outcomes."""
    return await FILE_TOOL_EVENTS.recent(context.services, context.chat_id)


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds GET /v1/file-tools/events."""
    from bos.gateway import Call, Endpoint

    async def file_tool_events(call: Call) -> Any:
        """The newest calls of the file tools, without any file's text."""
        return await FILE_TOOL_EVENTS.recent(call.runtime.app.services)

    return [Endpoint("GET", _PATH, file_tool_events)]


@pep_tui_command
async def files(tui: Tui, argument: str) -> None:
    """Show the recent calls of the file tools."""
    tui.say(recent_as_text(await tui.request("GET", _PATH), "the gateway"))
