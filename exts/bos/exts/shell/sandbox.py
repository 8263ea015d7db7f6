"""Puts a command in the selected sandbox, once that is known to work."""

import asyncio
import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bos.core import BosError, Finding, Services, ToolError, hookimpl
from bos.exts.shell.contract import pep_sandbox
from bos.exts.shell.environment import environment
from bos.exts.shell.process import run_process

_TRIAL_SECONDS = 30


async def confined(services: Services, sandbox: str, argv: list[str], cwd: Path) -> list[str]:
    # A sandbox that fails to start looks like a command that failed, so it is tried once with one that cannot.
    key = (pep_sandbox.name, sandbox)
    passed = await services.resource(key, lambda: contextlib.nullcontext(asyncio.Event()))
    if not passed.is_set():
        await _try(services, sandbox)
        passed.set()
    return await _wrapped(services, sandbox, argv, cwd)


async def _wrapped(services: Services, sandbox: str, argv: list[str], cwd: Path) -> list[str]:
    return list(await services.registry.invoke(pep_sandbox.name, sandbox, argv=argv, cwd=cwd))


async def _try(services: Services, sandbox: str) -> None:
    said = bytearray()
    try:
        argv = await _wrapped(services, sandbox, ["bash", "-c", ":"], services.workspace)
        code, _ = await run_process(argv, services.workspace, environment(services), _TRIAL_SECONDS, said.extend)
        if code == 0:
            return
        problem = said.decode(errors="replace").strip() or ("it hung" if code is None else f"exit code {code}")
    except (BosError, OSError) as error:
        problem = str(error)
    raise ToolError(f"Bash runs nothing, because its sandbox {sandbox!r} (exts.ep_tool.Bash.sandbox) fails: {problem}")


@hookimpl
def bos_doctor_checks(services: Services) -> Iterator[Finding]:
    bash = services.registry.extensions("ep_tool").get("Bash")
    if bash and (sandbox := services.registry.table_of(bash).get("sandbox")):
        try:
            with ThreadPoolExecutor() as thread:  # a hook cannot await, and this thread's loop is busy with it
                thread.submit(asyncio.run, _try(services, sandbox)).result()
        except ToolError as error:
            yield Finding(str(error))
