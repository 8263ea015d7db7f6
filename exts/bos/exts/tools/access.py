"""The path policy, applied to a tool call."""

import os

from bos.core import Services, ToolContext, ToolError
from bos.exts.tools.path_policy import PathPolicy

# Named, because beside a config file that is not in a .bos folder, they lie among the user's own files.
_STATE = (
    *("checkpoints", "messages", "mailboxes", "memory/memories.db", "runs/runs.jsonl", "logs/bos.jsonl"),
    *("gateway.key", "gateway.log", "gateway.log.1", "uploads/http", "snapshots/chats", "snapshots/latest"),
    *("jobs/queue", "arena/rounds", "shadow/captures", "shadow/scorecards", "shadow/promotions.jsonl"),
    *("runs/runs.jsonl.1", "logs/bos.jsonl.1", "gateway.state", "telegram/paired"),
)


def policy_of(context: ToolContext) -> PathPolicy:
    return policy_for(context.services)


def policy_for(services: Services) -> PathPolicy:
    private = [*services.private_paths, *(services.bos_dir / name for name in _STATE)]
    return PathPolicy(
        workspace=os.path.realpath(services.workspace),
        bos_dir=os.path.realpath(services.bos_dir),
        private_paths=[os.path.realpath(path) for path in private],
        outputs=os.path.realpath(services.outputs.folder),
        skills=os.path.realpath(services.path("skills")),
    )


def real_path(policy: PathPolicy, path: str) -> str:
    try:
        return policy.resolve(path)
    except (ValueError, OSError, RecursionError):
        raise ToolError(f"{path[:200]!r} is not a valid path.") from None


async def admit(context: ToolContext, policy: PathPolicy, path: str) -> str:
    """The real path, once any approval that it needs is given. It tells nothing of what exists before that."""
    real = real_path(policy, path)
    if objection := policy.objection(path):
        await context.require_approval(f"{context.call.name} wants to read {real}, a path that {objection}")
    return real
