"""What other capabilities may use of this one."""

from bos.core import Services
from bos.exts.shell.environment import environment
from bos.exts.shell.process import run_process

__all__ = ["confined_like_bash", "environment", "run_process"]


async def confined_like_bash(services: Services, argv: list[str]) -> list[str]:
    """To run in the workspace: inside the Bash tool's sandbox, if it has one."""
    if not (sandbox := services.registry.tables.get("ep_tool", {}).get("Bash", {}).get("sandbox")):
        return argv
    from bos.exts.shell.sandbox import confined

    return await confined(services, sandbox, argv, services.workspace)
