"""Runs a program so that nothing it starts outlives it, or BOS."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from bos import posix

_READ_BYTES = 65_536
_LARGEST_PIPE_BYTES = 2**20
_LAST_OUTPUT_SECONDS = 0.2
_TIDY_UP_SECONDS = 1
# Its input ends when BOS does, however BOS ends.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"; pkill -KILL -s "$0"'


class Ending(NamedTuple):
    code: int | None
    """None if the time ran out; negative for a signal."""
    left_processes: bool = False


async def run_process(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    receive: Callable[[bytes], None],
    stdin: int = DEVNULL,
) -> Ending:
    """Give `receive` both output streams, until the program itself exits."""
    # Not asyncio's own pipe, with which `wait` also waits for every child that holds it.
    reader, writer = os.pipe()
    with open(writer, "wb", buffering=0) as output, _reading(reader, receive):
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=cwd, env=env, stdin=stdin, stdout=output, stderr=output, **posix.OWN_SESSION
        )
        output.close()
        try:
            async with _watched(process.pid):
                try:
                    await asyncio.wait_for(process.wait(), timeout)
                    await _emptied(process.pid, _LAST_OUTPUT_SECONDS)  # `> >(tee log)` ends just after the shell
                except TimeoutError:
                    pass
                finally:
                    # SIGTERM first lets a program such as git remove its lock files.
                    ending = Ending(process.returncode, posix.signal_session(process.pid, signal.SIGTERM))
                    if ending.left_processes:
                        await _emptied(process.pid, _TIDY_UP_SECONDS)
        finally:
            posix.signal_session(process.pid, posix.KILL)
            with contextlib.suppress(TimeoutError):  # it is stuck in the kernel, or is now another user's
                await asyncio.wait_for(process.wait(), _TIDY_UP_SECONDS)
    return ending


async def _emptied(session: int, seconds: float) -> None:
    """Wait a little for a session's processes to end. They are not our children, so nothing tells us."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while posix.signal_session(session, 0):
                await asyncio.sleep(0.01)


@contextlib.contextmanager
def _reading(descriptor: int, receive: Callable[[bytes], None]) -> Iterator[None]:
    """Within the block, pass on what arrives."""
    loop = asyncio.get_running_loop()

    def read(size: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(descriptor, size):
                receive(data)
            else:
                loop.remove_reader(descriptor)

    posix.set_blocking(descriptor, False)
    loop.add_reader(descriptor, read, _READ_BYTES)
    try:
        yield
    finally:
        loop.remove_reader(descriptor)
        read(_LARGEST_PIPE_BYTES)
        os.close(descriptor)


@contextlib.asynccontextmanager
async def _watched(session: int) -> AsyncIterator[None]:
    watchdog = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", _WATCHDOG, str(session)),
        env={"PATH": os.defpath},
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        **posix.OWN_SESSION,
    )
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            watchdog.kill()
        await watchdog.wait()
