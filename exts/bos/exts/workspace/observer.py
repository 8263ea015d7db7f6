"""The workspace snapshot: the one operation behind the tool, MCP and HTTP."""

from typing import Any

from bos.core import BosError, Services, StoreError, clean_json, run_in_thread
from bos.exts.tools.contract import repository_of
from bos.exts.workspace import git
from bos.exts.workspace.options import CONTEXT, OBSERVER, options_of
from bos.exts.workspace.scanner import scanner_of

_VERSION = 1


class ObserverOff(BosError):
    pass


async def snapshot(services: Services) -> dict[str, Any]:
    options, context = options_of(services, OBSERVER), options_of(services, CONTEXT)
    if not options["enabled"]:
        raise ObserverOff(f"The workspace observer is off. Set enabled = true in [{OBSERVER}].")
    scanner = await scanner_of(services)
    found: dict[str, Any] = {"version": _VERSION, "workspace": scanner.policy.workspace, "files": None, "git": None}
    if context["enabled"]:
        listing = await scanner.listing(context["min_refresh_interval_seconds"])
        found["files"] = {"count": len(listing.files), "partial": bool(listing.cut_at), "age_seconds": int(scanner.age)}
    if options["include_git_state"] and (repository := repository_of(scanner.policy.workspace)):
        async with services.lock(OBSERVER):  # many callers must not mean as many processes
            found["git"] = await run_in_thread(git.summary, repository, scanner.policy, services.env)
    found["checkpoints"] = {"can_undo": await _can_undo(services)}
    masked: dict[str, Any] = services.secrets.masked_text(clean_json(found))
    return masked


async def _can_undo(services: Services) -> bool:
    """It names no chat, since that may be someone else's."""
    if not (keeper := services.registry.preferred("pep_checkpoints")):
        return False
    checkpoints = await services.registry.invoke(keeper.point, keeper.name)
    try:
        return await run_in_thread(checkpoints.latest_chat, services.workspace) is not None
    except StoreError:
        return False
