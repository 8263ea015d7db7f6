"""Every call of BOS's that only POSIX systems have. Helper processes import it, so it imports nothing of BOS."""

import contextlib
import fcntl
import os
import resource
import select
import signal
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TextIO

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from multiprocessing.process import BaseProcess

NO_FOLLOW = os.O_NOFOLLOW
NO_WAIT = os.O_NONBLOCK
"""Opening a named pipe must not wait for its other end."""
ONLY_FOLDER = os.O_DIRECTORY
KILL = signal.SIGKILL
OWN_SESSION: dict[str, Any] = {"start_new_session": True}
"""For `Popen`: a process that `signal_group` can end with its children, and that Ctrl-C does not reach."""

read_at = os.pread
write_at = os.pwrite
make_pipe = os.mkfifo
set_blocking = os.set_blocking
set_owner = os.chown
own_user = os.getuid
fork = os.fork
end_after = signal.alarm

_PF_EXITING = 0x4  # Linux's flag on a process that is dying, or dead and not yet reaped
_LIMITS = {"memory": resource.RLIMIT_DATA, "seconds": resource.RLIMIT_CPU}


def lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
    """Whether this descriptor now holds the lock on its file. The lock ends with the process."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def unlock_and_close(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child shares the descriptor
    os.close(descriptor)


def start_writing(descriptor: int, offset: int) -> None:
    """Have the changes from `offset` on sent to the disk, without waiting. Only Linux takes the hint."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, offset, 0, os.POSIX_FADV_DONTNEED)


def is_readable(descriptor: int) -> bool:
    poll = select.poll()  # select() refuses descriptors above 1,023
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))


def discard_typed_input(terminal: TextIO) -> None:
    termios.tcflush(terminal, termios.TCIFLUSH)


def own_group_unless_on_terminal() -> dict[str, Any]:
    """For `Popen`. Only the terminal's own group may ask for a passphrase."""
    return {} if os.isatty(0) else {"process_group": 0}


def signal_group(group: int, number: int = KILL) -> bool:
    """Whether it reached any process."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def signal_session(session: int, number: int) -> bool:
    """Whether anything in it was alive. Programs such as `timeout` leave the group, but stay in the session."""
    if sys.platform != "linux":
        return signal_group(session, number)
    live = set(_live_groups(session))
    for group in {session, *live}:
        signal_group(group, number)
    return bool(live)


def _live_groups(session: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):  # it has just ended
            if os.getsid(pid) == session:
                _, _, group, _, _, _, flags, *_ = _status(pid)
                if not int(flags) & _PF_EXITING:
                    yield int(group)


def process_mark(pid: int) -> str | None:
    """What tells a live process from a later one with the same pid. None if it has ended."""
    try:
        fields = _status(pid)
        return None if fields[0] == b"Z" else fields[19].decode()  # its state, and when it started
    except OSError:  # it has ended, or the system has no /proc
        try:
            os.kill(pid, 0)
        except (OSError, OverflowError):
            return None
        return ""


def _status(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def forked(target: Callable[..., object], *args: Any) -> "BaseProcess":
    """A started child that has all of this process's imports."""
    import multiprocessing

    (child := multiprocessing.get_context("fork").Process(target=target, args=args)).start()
    return child


def after_fork(callback: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=callback)


def on_signal(loop: "AbstractEventLoop", number: int, callback: Callable[[], object]) -> None:
    loop.add_signal_handler(number, callback)


@contextlib.contextmanager
def interrupting(seconds: float, interrupt: Callable[..., object]) -> Iterator[None]:
    """Call `interrupt` in the main thread, even while that is blocked, if the block lasts longer."""
    previous = signal.signal(signal.SIGVTALRM, interrupt)  # SIGALRM may be a test runner's
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), signal.SIGVTALRM))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGVTALRM, previous)


def limit_self(limits: dict[Literal["memory", "seconds"], int]) -> None:
    """Children inherit the limits. A process that passes one leaves no core file."""
    for limit, value in (resource.RLIMIT_CORE, 0), *((_LIMITS[name], value) for name, value in limits.items()):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))


def allow_open_files(count: int) -> None:
    """As many as the system lets it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count if hard == resource.RLIM_INFINITY else min(hard, count)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
