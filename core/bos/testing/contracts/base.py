"""What the suites share: building the implementation as an app does, and running async checks as plain tests."""

import asyncio
import functools
import inspect
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from unittest import SkipTest

from bos import posix
from bos.core import merge_tables
from bos.testing.app import IsolatedApp
from bos.testing.loading import Loadable, declarations_of

T = TypeVar("T")
Suite = TypeVar("Suite", bound="Contract")

AWKWARD_TEXT = "é日本😀 \"quoted\" 'single' \\ %s {x} <b>&\nnext\u2028line"
AWKWARD_JSON = {"text": AWKWARD_TEXT, "nested": [1, -2.5, True, None, {"": []}], "large": 2**53 + 1, "digits": "007"}
AWKWARD_NAMES = ["name", "Name", "nam_", "nam%", "name.1", "a/b", "a_b", "a:b", "../up", "it's", "é日本", "7", "007"]
AWKWARD_NAMES += ["x" * 300, "x" * 299 + "y"]
MOMENT = 0.2
"""Seconds to watch for something that must not happen."""


class Contract:
    point: ClassVar[str]

    extension: Any = None
    """The decorated class or function, or a module, file or folder that registers it."""
    name: str | None = None
    """Its registered name. Needed unless `extension` is the class or function."""
    settings: Mapping[str, Any] = {}
    """Its `[exts]` table. A fixture may set it on `self`."""
    config: Mapping[str, Any] = {}
    env: Mapping[str, str] = {}
    timeout: float = 5
    """Seconds to wait for something that should happen at once."""
    bos_dir: Path
    """A new folder for each test, which all the apps of that test share."""

    @property
    def _extension(self) -> Loadable:
        extension: Loadable | None = inspect.getattr_static(self, "extension")  # a function must not become a method
        if extension is None:
            raise TypeError(f"Set `extension` on {type(self).__name__} to the class, function, module or file to test.")
        return extension.__func__ if isinstance(extension, staticmethod) else extension

    @property
    def _name(self) -> str:
        declared = declarations_of(self._extension) if callable(self._extension) else []
        if name := self.name or next((each.name for each in declared if each.point == self.point), None):
            return name
        raise TypeError(f"Set `name` on {type(self).__name__} to the name that it registers with @{self.point}.")

    def _app(self, config: Mapping[str, Any] | None = None, **options: Any) -> IsolatedApp:
        config = merge_tables(self.config, {"exts": {self.point: {self._name: dict(self.settings)}}}, config or {})
        return IsolatedApp(self._extension, config=config, env=self.env, bos_dir=self.bos_dir, **options)

    def _service_app(self, **options: Any) -> IsolatedApp:
        return self._app({"harness": {self.point.removeprefix("ep_"): self._name}}, **options)

    @asynccontextmanager
    async def _service(self) -> AsyncIterator[Any]:
        """The implementation, in an app that selects it in `[harness]`. Entering again is a restart."""
        async with self._service_app() as app:
            kind: Any = self.point.removeprefix("ep_")
            yield await app.services.get(kind)

    async def _soon(self, awaitable: Awaitable[T], complaint: str) -> T:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return await awaitable
        except TimeoutError:
            if not limit.expired():
                raise
        raise AssertionError(f"{complaint} (waited {self.timeout:g} s)")


def check(method: Callable[[Suite], Coroutine[Any, Any, None]]) -> Callable[[Suite], None]:
    """Make an async method a plain test, which needs no plugin, and which fails rather than hangs."""

    async def bounded(self: Suite) -> None:
        __tracebackhide__ = True
        try:
            async with asyncio.timeout(self.timeout * 6) as limit:
                await method(self)
        except TimeoutError as error:
            if not limit.expired():
                raise
            raise AssertionError("A call never returned; the traceback above shows which.") from error.__cause__

    @functools.wraps(method)
    def test(self: Suite) -> None:
        __tracebackhide__ = True
        with (
            tempfile.TemporaryDirectory(prefix="bos-") as folder,
            _interrupted_after(self.timeout * 7),
            asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner,
        ):
            self.bos_dir = Path(folder).resolve() / "workspace" / ".bos"
            self.bos_dir.mkdir(parents=True)
            task = runner.get_loop().create_task(bounded(self))
            runner.run(asyncio.wait([task]))
        task.result()  # raised here, a failure's traceback has none of the event loop's frames

    return test


@contextmanager
def _interrupted_after(seconds: float) -> Iterator[None]:
    """Only a signal ends a call that blocks the event loop. SIGALRM is left to pytest-timeout."""

    def interrupt(*_: object) -> None:
        raise AssertionError("This call blocks the event loop. Await it, or move it to bos.core.run_in_thread.")

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with posix.interrupting(seconds, interrupt):
        yield


def skip_unless(condition: object, reason: str) -> None:
    if not condition:
        raise SkipTest(reason)


@asynccontextmanager
async def running(awaitable: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    task = asyncio.ensure_future(awaitable)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task], timeout=1)
        if task.done() and not task.cancelled():
            task.exception()  # the check has dealt with it


async def until(look: Callable[[], Awaitable[T | None]]) -> T:
    while not (found := await look()):
        await asyncio.sleep(0.01)
    return found


@contextmanager
def raising(expected: type[Exception], complaint: str) -> Iterator[None]:
    try:
        yield
    except expected:
        return
    raise AssertionError(complaint)


async def is_still_waiting(task: asyncio.Future[Any]) -> bool:
    await asyncio.wait([task], timeout=MOMENT)
    if task.done():
        task.result()
    return not task.done()
