"""Blocking work, kept off the event loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from bos import posix

P = ParamSpec("P")
T = TypeVar("T")

_IDLE_SECONDS = 30
_Job = Callable[[], Callable[[], None]]
"""Does the work, and returns a function that reports its outcome."""
_idle: list[SimpleQueue[_Job]] = []
posix.after_fork(_idle.clear)


async def run_in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but a call that never returns delays no other, and does not keep the process alive."""
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()

    def settle(result: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((result, error))

    call_in_thread(partial(contextvars.copy_context().run, function, *args, **kwargs), settle)
    result: T
    result, error = await outcome
    if error is not None:
        raise error
    return result


def call_in_thread(function: Callable[[], T], settle: Callable[[T | None, BaseException | None], object]) -> None:
    """`settle` gets the result or the exception, on the running loop."""
    loop = asyncio.get_running_loop()

    def job() -> Callable[[], None]:
        result = failure = None
        try:
            result = function()
        except BaseException as error:  # noqa: BLE001 - the caller gets it
            failure = error

        def report() -> None:
            with contextlib.suppress(RuntimeError):  # the loop closed while the call ran
                loop.call_soon_threadsafe(settle, result, failure)

        return report

    _start(job)


class DaemonExecutor(ThreadPoolExecutor):
    """Gives `asyncio.to_thread` the same threads. An event loop accepts only this base class."""

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def job() -> Callable[[], None]:
            try:
                return partial(future.set_result, function(*args, **kwargs))
            except BaseException as error:  # noqa: BLE001 - raised again in the caller
                return partial(future.set_exception, error)

        _start(job)
        return future


def _start(job: _Job) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), daemon=True).start()
    inbox.put(job)


def _work(inbox: SimpleQueue[_Job]) -> None:
    while True:
        try:
            report = inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with contextlib.suppress(ValueError):  # it was taken just now, so a job is coming
                _idle.remove(inbox)
                return
        else:
            _idle.append(inbox)  # first, so that the caller's next job finds this thread
            report()
            del report
