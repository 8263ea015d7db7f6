"""The gateway as an ASGI app."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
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
from bos.core import BosError, ConfigError, ExtensionError, JsonlFile, Secrets
from bos.core.extensions.discovery import DISTRIBUTION
from bos.gateway.access import KEY_PROTOCOL, check_access
from bos.gateway.endpoints import Endpoint, error_response
from bos.gateway.generation import Generation
from bos.gateway.hub import Hub
from bos.gateway.messages import Refusal
from bos.gateway.runtime import DRAIN_SECONDS, Runtime
from bos.gateway.socket import Connection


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
        self.secrets = Secrets()
        """Those of the newest configuration, also once the gateway has stopped."""
        self._generation: Generation | None = None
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
            _require_same_folder(workspace := self._load(), old.runtime.app.workspace)
            new = await self._build(workspace, {each.error for each in old.runtime.app.registry.modules})
        except BosError as error:
            self.reload_error = self.secrets.redact(str(error))
            raise
        self._not_reloading.clear()
        try:
            await old.stop(self.drain_seconds)
        finally:
            self._use(new)

    async def _build(self, workspace: Workspace, known_errors: set[str | None] | None = None) -> Generation:
        async with contextlib.AsyncExitStack() as undo:
            runtime = await undo.enter_async_context(Runtime(workspace, self.hub, eager=self._reloadable))
            for state in runtime.app.registry.modules if known_errors is not None else ():
                if state.error and state.error not in (known_errors or ()):
                    raise ExtensionError(state.error)
            generation = Generation(runtime)
            for channel in generation.channels:
                await channel.build()
            undo.pop_all()
        return generation

    def _use(self, generation: Generation) -> None:
        routes = [
            Route(each.path, partial(self._respond, each), methods=[each.method]) for each in generation.endpoints
        ]
        self._router = Router([*routes, WebSocketRoute("/ws", self._connect)], redirect_slashes=False)
        self._generation, self.reload_error = generation, None
        self.secrets = generation.runtime.app.services.secrets
        generation.start()
        self._not_reloading.set()

    @property
    def _open(self) -> Generation:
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
            "warnings": [self.secrets.redact(each) for each in runtime.app.registry.warnings],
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
                await error_response(Refusal(status, text))(scope, receive, send)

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


def _require_same_folder(new: Workspace, old: Workspace) -> None:
    """The gateway's lock, its state file and its unanswered mail are in the old one."""
    if new.bos_dir != old.bos_dir:
        raise ConfigError(
            f"A reload cannot move options.data_directory from {old.bos_dir} to {new.bos_dir}. "
            "Change it back, or run: boscli gateway restart"
        )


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
