"""`[permissions]`, `options.disabled_tools` and `options.history`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typing_extensions import TypedDict

from bos.core import About, ApprovalRequest, Services, hookimpl, matching


class Permissions(TypedDict, total=False):
    allowed_tools: Annotated[list[str], About("Tools that need no approval, except to change a protected file.")]
    skip_requests: Annotated[bool, About("Approve every call.", default=False)]


class History(TypedDict, total=False):
    redact_secrets: Annotated[bool, About("Hide secrets from models and from what is stored.", default=True)]


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {
        "permissions": Permissions,
        "options.disabled_tools": Annotated[list[str], About("Tools that no agent gets.")],
        "options.history": History,
    }


@hookimpl
def bos_register_extensions(services: Services) -> None:
    services.disabled_tools += services.sections.get("options.disabled_tools", [])
    services.secrets.redacting = services.sections.get("options.history", {}).get("redact_secrets", True)
    services.named_tools["permissions.allowed_tools"] = services.sections.get("permissions", {}).get(
        "allowed_tools", []
    )
    services.named_tools["options.disabled_tools"] = services.disabled_tools


@hookimpl
def bos_approval(request: ApprovalRequest) -> bool | None:
    permissions: Permissions = request.turn.services.sections.get("permissions", {})
    by_name = any(matching(pattern, [request.call.name]) for pattern in permissions.get("allowed_tools", ()))
    return True if permissions.get("skip_requests") or (by_name and not request.protected) else None
