"""`[permissions]`, `options.disabled_tools` and `options.history`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typing_extensions import TypedDict

from bos.core import About, ApprovalRequest, Services, hookimpl, select

_STORES = ("ep_chat_store", "ep_mail_route", "pep_memory_backend")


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
    services.private_paths += _moved_stores(services)
    services.disabled_tools += services.sections.get("options.disabled_tools", [])
    services.secrets.redacting = services.sections.get("options.history", {}).get("redact_secrets", True)
    services.named_tools["permissions.allowed_tools"] = services.sections.get("permissions", {}).get(
        "allowed_tools", []
    )
    services.named_tools["options.disabled_tools"] = services.disabled_tools


def _moved_stores(services: Services) -> Iterator[Path]:
    """Chats, mail and memories are no less private where the config puts them among the project's files."""
    for point in _STORES:
        for name, table in services.registry.tables.get(point, {}).items():
            for key in table.keys() & {"store_dir", "path"}:
                place = services.path(str(table[key]), f"{point}.{name}.{key}")
                if not services.workspace.is_relative_to(place.resolve()):
                    yield place


@hookimpl
def bos_approval(request: ApprovalRequest) -> bool | None:
    permissions: Permissions = request.turn.services.sections.get("permissions", {})
    by_name = bool(select([request.call.name], permissions.get("allowed_tools", ())))
    return True if permissions.get("skip_requests") or (by_name and not request.protected) else None
