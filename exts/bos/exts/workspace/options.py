"""The two config tables, their defaults, and the agents that they apply to."""

from typing import Annotated, Any, Literal

from bos.core import About, Services, TurnContext

CONTEXT, OBSERVER = "options.codebase_context", "options.workspace_observer"
TOOL = "workspace_snapshot"

_FILE_TOOLS = frozenset(("ReadFile", "WriteFile", "EditFile", "GlobSearch", "GrepSearch", "Bash"))
_POLICY, _REFRESH_SECONDS = "suppress_risky", 30
_DEFAULTS: dict[str, dict[str, Any]] = {
    CONTEXT: {
        "enabled": True,
        "inject_in_prompt": True,
        "stale_policy": _POLICY,
        "min_refresh_interval_seconds": _REFRESH_SECONDS,
        "strict_on_child_spawn": False,
    },
    OBSERVER: {"enabled": True, "include_git_state": True, "include_in_prompt": True},
}


def options_of(services: Services, section: str) -> dict[str, Any]:
    return {**_DEFAULTS[section], **services.sections.get(section, {})}


def works_with_files(turn: TurnContext) -> bool:
    return any(tool["function"]["name"] in _FILE_TOOLS for tool in turn.tools)


def sections() -> dict[str, Any]:
    from pydantic import NonNegativeFloat
    from typing_extensions import TypedDict

    class CodebaseContext(TypedDict, total=False):
        enabled: Annotated[bool, About("Compare the workspace's files with the chat's last turn.", default=True)]
        inject_in_prompt: Annotated[bool, About("Tell the agent which files changed behind its back.", default=True)]
        stale_policy: Annotated[
            Literal["suppress_risky", "warn_only"],
            About("suppress_risky denies an edit of such a file until it is read again.", default=_POLICY),
        ]
        min_refresh_interval_seconds: Annotated[
            NonNegativeFloat,
            About("How long a listing serves workspace_snapshot and strict_on_child_spawn.", default=_REFRESH_SECONDS),
        ]
        strict_on_child_spawn: Annotated[
            bool, About("Deny AskSubagent after such changes, until the agent calls workspace_snapshot.", default=False)
        ]

    class WorkspaceObserver(TypedDict, total=False):
        enabled: Annotated[bool, About("Offer the workspace snapshot as a tool, over MCP and over HTTP.", default=True)]
        include_git_state: Annotated[bool, About("Report the branch and the uncommitted changes.", default=True)]
        include_in_prompt: Annotated[bool, About("Tell the agent when the git branch changes.", default=True)]

    return {CONTEXT: CodebaseContext, OBSERVER: WorkspaceObserver}
