"""The Bash and BashJob tools."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from bos.core import REDACTED, Setting, ToolContext, ToolError, ep_tool
from bos.exts.shell.command import Command, TimedOutError
from bos.exts.shell.environment import environment
from bos.exts.shell.jobs import jobs_of
from bos.exts.shell.output import Capture, Throttle
from bos.exts.shell.quarantine import quarantining_new_config
from bos.exts.shell.redacting import Redactor
from bos.exts.shell.sandbox import confined

_LONGEST_WAIT_SECONDS = 600


@ep_tool(name="Bash", timeout=0)
async def bash(
    command: str,
    cwd: str = ".",
    timeout: float | None = None,
    background: bool = False,
    *,
    context: ToolContext,
    default_timeout: Setting[float] = 120,
    max_timeout: Setting[float] = 1800,
    max_saved_bytes: Setting[int] = 64 * 2**20,
    max_background: Setting[int] = 8,
    pass_env: Setting[Sequence[str]] = (),
    sandbox: Setting[str] = "",
) -> str:
    """Run a command in a new bash, with no input. What it starts ends with it.

    Args:
        timeout: Seconds.
        background: Return a job id at once, for servers and long work.
    """
    services = context.services
    _check(command, timeout)
    folder = _folder(context.workspace, cwd)
    argv = ["bash", "-c", "--", command]
    if sandbox:
        argv = await confined(services, sandbox, argv, folder)
    where = "" if folder == context.workspace else f" in {folder}"
    await context.require_approval(f"Bash wants to run a {'background ' * background}command{where}", detail=command)

    seconds = (timeout or None) if background else min(timeout or default_timeout, max_timeout)
    env = environment(services, pass_env)
    guard = quarantining_new_config(services) if sandbox else nullcontext()
    run = Command(argv, folder, env, seconds, Redactor(services), Capture(services, max_saved_bytes), guard)
    if background:
        name = (await jobs_of(context)).start(run, max_background)
        return f"Started job {name}. Read its output or stop it with BashJob. It is killed when BOS exits."
    progress = Throttle(context.progress)
    try:
        return run.report(await run.run(progress.add))
    except TimedOutError as error:
        limits = f"timeout may be up to {max_timeout:g} s; background=true has no limit"
        raise ToolError(f"{error}\n{run.report(limits)}") from None
    finally:
        run.output.take()  # closes the file of a cancelled call
        progress.flush()


@ep_tool(name="BashJob", timeout=0)
async def bash_job(id: str, wait: float = 0, stop: bool = False, *, context: ToolContext) -> str:
    """Get a background command's new output, or stop it.

    Args:
        wait: Seconds to wait for it to end.
    """
    jobs = await jobs_of(context)
    return await (jobs.stop(id) if stop else jobs.poll(id, min(wait, _LONGEST_WAIT_SECONDS)))


def _check(command: str, timeout: float | None) -> None:
    if not command.strip() or "\0" in command:
        raise ToolError("the command is empty, or holds a NUL character.")
    if REDACTED in command:
        raise ToolError(f"the command holds {REDACTED}, which stands for a secret and would replace it. Leave it out.")
    if timeout is not None and timeout < 0:
        raise ToolError("timeout cannot be negative.")


def _folder(workspace: Path, cwd: str) -> Path:
    folder = workspace / os.path.expanduser(cwd)
    if not os.path.isdir(folder):
        raise ToolError(f"cwd {cwd[:200]!r} is not a folder.")
    return folder.resolve()
