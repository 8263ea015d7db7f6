"""How processes wake each other. Each worker holds a named pipe open, which also shows that it is alive."""

import asyncio
import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bos import posix
from bos.core import store_errors

_SUFFIX = ".bell"


@contextmanager
def listening(folder: Path, worker: str, on_ring: Callable[[], object]) -> Iterator[None]:
    path, loop = folder / f"{worker}{_SUFFIX}", asyncio.get_running_loop()
    with store_errors("make a named pipe in", folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        posix.make_pipe(unopened := folder / worker, 0o600)  # under its real name, it would be cleared away as dead
        pipe = os.open(unopened, os.O_RDWR | posix.NO_WAIT)
        unopened.rename(path)

    def hear() -> None:
        os.read(pipe, 2**16)
        on_ring()

    loop.add_reader(pipe, hear)
    try:
        yield
    finally:
        loop.remove_reader(pipe)
        os.close(pipe)
        path.unlink(missing_ok=True)


def ring_all(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}"):
        _reach(path, b"!")


def is_alive(folder: Path, worker: str) -> bool:
    return _reach(folder / f"{worker}{_SUFFIX}", b"")


def _reach(path: Path, message: bytes) -> bool:
    with store_errors("open", path):
        try:
            pipe = os.open(path, os.O_WRONLY | posix.NO_WAIT)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ENOENT):
                raise
            path.unlink(missing_ok=True)
            return False
    with suppress(BlockingIOError, BrokenPipeError):  # it has been rung enough, or has just closed
        os.write(pipe, message)
    os.close(pipe)
    return True
