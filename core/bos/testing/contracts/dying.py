"""A second process that builds a suite's job queue, takes one job, and dies while running it."""

import asyncio
import inspect
import json
import os
import sys
from pathlib import Path

from bos.core import Job
from bos.testing.contracts.base import Contract

_DIED = 17
_SHARED = ("point", "settings", "config", "env", "bos_dir")


async def serve_and_die(suite: Contract, kind: str) -> bool:
    """False if the process ended before it had a job."""
    source = suite._extension
    if not isinstance(source, str | os.PathLike):
        source = inspect.getfile(source)
    extension = source if isinstance(source, str) else os.path.abspath(source)
    attributes = {"extension": extension, "name": suite._name, **{key: getattr(suite, key) for key in _SHARED}}
    arguments = ["-m", __name__, json.dumps(attributes, default=str), kind]
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments)
    try:
        return await process.wait() == _DIED
    finally:
        if process.returncode is None:
            process.kill()


async def _main(attributes: str, kind: str) -> None:
    async def die(job: Job) -> None:
        os._exit(_DIED)

    vars(suite := Contract()).update(json.loads(attributes))
    suite.bos_dir = Path(suite.bos_dir)
    async with suite._service() as queue:
        await queue.serve(kind, die, concurrency=1, stopping=asyncio.Event())


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
