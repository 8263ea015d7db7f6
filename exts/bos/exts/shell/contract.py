"""What other capabilities may use of this one."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bos.core import ExtensionPoint, Services
from bos.exts.shell.environment import environment
from bos.exts.shell.process import run_process

__all__ = ["confined_like_bash", "environment", "run_process", "run_with_input"]

pep_sandbox = ExtensionPoint(
    "pep_sandbox",
    "Confines Bash: given a command's `argv` and `cwd`, returns the argv to run instead.",
    supplied=("argv", "cwd"),
)


async def run_with_input(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], timeout: float, text: str, *, kept_bytes: int
) -> tuple[int | None, str]:
    """The exit code, which is None after a timeout, and the end of the output, not yet redacted."""
    import tempfile

    output = bytearray()

    def keep_the_end(data: bytes) -> None:
        output.extend(data)
        del output[:-kept_bytes]

    # A file, since a pipe would block on a command that does not read it.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(text.encode())
        stdin.seek(0)
        code, _ = await run_process(argv, cwd, env, timeout, keep_the_end, stdin.fileno())
    return code, output.decode(errors="replace")


async def confined_like_bash(services: Services, argv: list[str]) -> list[str]:
    """To run in the workspace: inside the Bash tool's sandbox, if it has one."""
    if not (sandbox := services.registry.tables.get("ep_tool", {}).get("Bash", {}).get("sandbox")):
        return argv
    from bos.exts.shell.sandbox import confined

    return await confined(services, sandbox, argv, services.workspace)
