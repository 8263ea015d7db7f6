"""Runs a program so that nothing it starts outlives it, or BOS."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

_READ_BYTES = 65_536
_LARGEST_PIPE_BYTES = 2**20
_LAST_OUTPUT_SECONDS = 0.2
_TIDY_UP_SECONDS = 1
_PF_EXITING = 0x4  # Linux's flag on a process that is dying, or dead and not yet reaped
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
            *argv, cwd=cwd, env=env, stdin=stdin, stdout=output, stderr=output, start_new_session=True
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
                    ending = Ending(process.returncode, _signal_session(process.pid, signal.SIGTERM))
                    if ending.left_processes:
                        await _emptied(process.pid, _TIDY_UP_SECONDS)
        finally:
            _signal_session(process.pid, signal.SIGKILL)
            with contextlib.suppress(TimeoutError):  # it is stuck in the kernel, or is now another user's
                await asyncio.wait_for(process.wait(), _TIDY_UP_SECONDS)
    return ending


async def _emptied(session: int, seconds: float) -> None:
    """Wait a little for a session's processes to end. They are not our children, so nothing tells us."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while _signal_session(session, 0):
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

    os.set_blocking(descriptor, False)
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
        start_new_session=True,
    )
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            watchdog.kill()
        await watchdog.wait()


def _signal_session(session: int, number: int) -> bool:
    """Whether anything in it was alive. Programs such as `timeout` leave the group, but stay in the session."""
    has_proc = sys.platform == "linux"
    live, reached = set(_live_groups(session) if has_proc else ()), False
    for group in {session, *live}:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            reached = True
    return bool(live) if has_proc else reached


def _live_groups(session: int) -> Iterator[int]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # it has just ended
            if os.getsid(int(pid)) == session:
                _, _, group, _, _, _, flags, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                if not int(flags) & _PF_EXITING:
                    yield int(group)
