"""The gateway as an ASGI app."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from typing import Any, Self

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from bos.config import Workspace
from bos.core import BosError, ExtensionError, JsonlFile, describe_exception
from bos.core.extensions.discovery import DISTRIBUTION
from bos.gateway.access import KEY_PROTOCOL, check_access, find_or_make_key
from bos.gateway.api import ENDPOINTS
from bos.gateway.channels import RunningChannel
from bos.gateway.endpoints import Endpoint, error_response
from bos.gateway.hub import Hub
from bos.gateway.messages import Refusal
from bos.gateway.runtime import DRAIN_SECONDS, Runtime
from bos.gateway.socket import Connection


class _Generation:
    """All that is built from one reading of the configuration."""

    def __init__(self, runtime: Runtime) -> None:
        app = runtime.app
        table = app.config.get("runtime", {})
        self.runtime = runtime
        self.key = find_or_make_key(app)
        settings = table.get("gateway", {})
        self.host_names = {
            name.lower() for name in (settings.get("host", "localhost"), *settings.get("allowed_hosts", ()))
        }
        self.channels = [RunningChannel(runtime, at, each) for at, each in enumerate(table.get("channels", ()))]
        hook = app.registry.hook("bos_gateway_routes")
        self.endpoints = [
            *ENDPOINTS,
            *(each for result in (hook(services=app.services) if hook else ()) for each in result),
        ]
        taken = set()
        for each in self.endpoints:
            if not isinstance(each, Endpoint):
                raise ExtensionError(f"bos_gateway_routes gave a {type(each).__name__}. Give a list of Endpoint.")
            if (each.method, each.path) in taken:
                raise ExtensionError(f"Two routes claim {each.method} {each.path}. Disable the extension of one.")
            taken.add((each.method, each.path))
        hook = app.registry.hook("bos_gateway_tasks")
        self._work = [each for result in (hook(runtime=runtime) if hook else ()) for each in result]
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self.runtime.start()
        self._tasks = [asyncio.create_task(channel.supervise()) for channel in self.channels]
        self._tasks += [asyncio.create_task(self._keep_running(work)) for work in self._work]

    async def _keep_running(self, work: Callable[[], Awaitable[object]]) -> None:
        """Until it returns."""
        registry = self.runtime.app.registry
        for failures in itertools.count():
            try:
                with registry.active():
                    await work()
                return
            except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
                registry.warn(f"A background task failed, and will start again: {describe_exception(error)}")
            await asyncio.sleep(min(2**failures, 60))

    async def stop(self, seconds: float) -> None:
        try:
            await self.runtime.drain(seconds)  # channels stay up meanwhile, to show the last answers
            if self.channels:
                await asyncio.sleep(0.2)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=5)
            await self.runtime.__aexit__()


class Gateway:
    """An ASGI app. Open it with `async with`, in your app's lifespan; or serve it, and it opens itself.

    `load` gives the workspace, and is called again by `reload`. With `reloadable`, every extension is imported at
    the start, so that a later edit cannot reach the running ones.
    """

    def __init__(self, load: Workspace | Callable[[], Workspace], *, reloadable: bool = False) -> None:
        self._load = load if callable(load) else lambda: load
        self._reloadable = reloadable
        self.hub = Hub()
        self.version = metadata.version(DISTRIBUTION)
        self.drain_seconds: float = DRAIN_SECONDS
        self.reload_error: str | None = None
        self._generation: _Generation | None = None
        self._not_reloading = asyncio.Event()
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        workspace = self._load()
        async with contextlib.AsyncExitStack() as cleanup:
            await cleanup.enter_async_context(_alone_in(workspace))
            self._use(await self._build(workspace))
            self._started_at, self._cleanup = datetime.now(UTC), cleanup.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        async with self._cleanup:
            try:
                await self._open.stop(self.drain_seconds)
            finally:
                self._generation = None

    async def check(self) -> dict[str, Any]:
        """Raise what opening would, without taking a message or disturbing a running gateway. Returns the config."""
        runtime = (await self._build(self._load())).runtime
        try:
            return runtime.app.config
        finally:
            await runtime.__aexit__()

    async def reload(self) -> None:
        """Switch to the configuration as it is now. If that is broken, this raises, and the old one goes on."""
        old = self._open
        await old.runtime.approvals.until_none_is_open()  # a person may take far longer than the drain allows
        try:
            new = await self._build(self._load(), {each.error for each in old.runtime.app.registry.modules})
        except BosError as error:
            self.reload_error = old.runtime.app.services.secrets.redact(str(error))
            raise
        self._not_reloading.clear()
        try:
            await old.stop(self.drain_seconds)
        finally:
            self._use(new)

    async def _build(self, workspace: Workspace, known_errors: set[str | None] | None = None) -> _Generation:
        async with contextlib.AsyncExitStack() as undo:
            runtime = await undo.enter_async_context(Runtime(workspace, self.hub, eager=self._reloadable))
            for state in runtime.app.registry.modules if known_errors is not None else ():
                if state.error and state.error not in (known_errors or ()):
                    raise ExtensionError(state.error)
            generation = _Generation(runtime)
            for channel in generation.channels:
                await channel.build()
            undo.pop_all()
        return generation

    def _use(self, generation: _Generation) -> None:
        routes = [
            Route(each.path, partial(self._respond, each), methods=[each.method]) for each in generation.endpoints
        ]
        self._router = Router([*routes, WebSocketRoute("/ws", self._connect)], redirect_slashes=False)
        self._generation, self.reload_error = generation, None
        generation.start()
        self._not_reloading.set()

    @property
    def _open(self) -> _Generation:
        if self._generation is None:
            raise Refusal(503, "The gateway is not running. Open it with `async with`, in your app's lifespan.")
        return self._generation

    @property
    def current(self) -> Runtime:
        """The runtime, even while it drains."""
        return self._open.runtime

    @property
    def key(self) -> str:
        return self._open.key

    @property
    def endpoints(self) -> list[Endpoint]:
        return self._open.endpoints

    async def runtime(self) -> Runtime:
        """The runtime that takes new messages. During a reload, this waits for it."""
        await self._not_reloading.wait()
        return self.current

    def status(self) -> dict[str, Any]:
        runtime = self.current
        return {
            "state": "running" if runtime.accepting else "draining",
            "version": self.version,
            "pid": os.getpid(),
            "started_at": self._started_at.isoformat(timespec="seconds"),
            "config": runtime.app.workspace.source,
            "turns": runtime.load(),
            "actors": [actor.describe() for actor in runtime.actors.values()],
            "channels": [channel.describe() for channel in self._open.channels],
            "warnings": [runtime.app.services.secrets.redact(each) for each in runtime.app.registry.warnings],
            "reload_error": self.reload_error,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=lambda app: self._lifespan())(scope, receive, send)
            return
        try:
            generation = self._open
            check_access(Headers(scope=scope), scope.get("subprotocols", ()), generation.key, generation.host_names)
            await self._router({**scope, "app": self}, receive, send)  # with an app, the router raises for a 404
        except (Refusal, HTTPException) as error:
            status, text = (
                (error.status, str(error))
                if isinstance(error, Refusal)
                else (error.status_code, f"{error.detail}. See /openapi.json.")
            )
            if scope["type"] == "websocket":
                await WebSocket(scope, receive, send).close(1008, text)
            else:
                await error_response(status, text)(scope, receive, send)

    @contextlib.asynccontextmanager
    async def _lifespan(self) -> AsyncIterator[None]:
        async with self:
            yield

    async def _respond(self, endpoint: Endpoint, request: Request) -> Response:
        # What a draining turn may be waiting for must not itself wait for the reload.
        urgent = endpoint.path.startswith(("/api/approvals", "/api/status")) or endpoint.path.endswith("/cancel")
        return await endpoint.respond(self, self.current if urgent else await self.runtime(), request)

    async def _connect(self, socket: WebSocket) -> None:
        offered = socket.scope.get("subprotocols", ())
        await socket.accept(next((each for each in offered if each.startswith(KEY_PROTOCOL)), None))
        with self.hub.listening() as subscription:
            await Connection(self, socket, subscription).serve()


@contextlib.asynccontextmanager
async def _alone_in(workspace: Workspace) -> AsyncIterator[None]:
    """Two gateways on one folder would each answer its mail."""
    async with contextlib.AsyncExitStack() as held:
        try:
            async with asyncio.timeout(0.3):
                await held.enter_async_context(JsonlFile(workspace.bos_dir / "gateway.lock", dict).lock())
        except TimeoutError:
            raise Refusal(409, f"A gateway is already running in {workspace.bos_dir}. Stop it first.") from None
        yield
