"""Registers both features. What does the work is imported when it is first needed."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from bos.core import (
    AgentPlugin,
    HarnessPlugin,
    Services,
    ToolContext,
    ToolRegistry,
    TurnContext,
    ep_plugin,
    hookimpl,
)
from bos.exts.workspace.options import CONTEXT, OBSERVER, TOOL, options_of, sections, works_with_files


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return sections()


@hookimpl
def bos_chat_deleted(services: Services, chat_id: str) -> None:
    from bos.exts.workspace.storage import Snapshots

    Snapshots(services).forget(chat_id)


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds GET /v1/workspace-environment."""
    from bos.gateway import Call, Endpoint, Refusal

    async def workspace_environment(call: Call) -> Any:
        """The workspace's file count, git state and checkpoints."""
        from bos.exts.workspace.observer import ObserverOff, snapshot

        try:
            return await snapshot(call.runtime.app.services)
        except ObserverOff as error:
            raise Refusal(404, str(error)) from None

    return [Endpoint("GET", "/v1/workspace-environment", workspace_environment)]


@ep_plugin(name="CodebaseContext", always=True)
class CodebaseContext(HarnessPlugin):
    """Tells an agent which files changed behind its back since its last turn."""

    async def setup(self, services: Services) -> None:
        self._tracker = AgentPlugin()
        if (options := options_of(services, CONTEXT))["enabled"]:
            from bos.exts.workspace.scanner import scanner_of
            from bos.exts.workspace.tracker import Tracker

            self._tracker = Tracker(await scanner_of(services), options)

    def bind(self, config: Mapping[str, Any]) -> AgentPlugin:
        return self._tracker


@ep_plugin(name="WorkspaceObserver")
class WorkspaceObserver(HarnessPlugin, AgentPlugin):
    """Gives an agent the `workspace_snapshot` tool, and tells it of a new git branch."""

    async def setup(self, services: Services) -> None:
        self._options = options_of(services, OBSERVER)
        self._workspace = os.path.realpath(services.workspace)

    def register_tools(self, registry: ToolRegistry) -> None:
        if self._options["enabled"]:
            description = "The workspace's path, git branch and uncommitted files."
            registry(name=TOOL, description=description, parameters={"properties": {}}, read_only=True)(_snapshot)

    async def get_turn_note(self, context: TurnContext) -> str | None:
        is_wanted = all(self._options[key] for key in ("enabled", "include_git_state", "include_in_prompt"))
        if not (is_wanted and context.earlier_records and works_with_files(context)):
            return None
        from bos.exts.workspace.repository import branch_note

        with suppress(ValueError):  # another program may have written the record
            return branch_note(
                self._workspace, datetime.fromisoformat(context.earlier_records[-1]["created_at"]).timestamp()
            )
        return None


async def _snapshot(context: ToolContext) -> dict[str, Any]:
    from bos.exts.workspace.observer import snapshot

    return await snapshot(context.services)
