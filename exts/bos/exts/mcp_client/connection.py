"""One session with a server. It lives in a task of its own, since the SDK must be left by the task that entered it."""

import asyncio
import contextvars
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import METHOD_NOT_FOUND, Implementation

from bos import posix
from bos.core import BosError, printable
from bos.exts.mcp_client.catalog import Catalog, add_tools
from bos.exts.mcp_client.definition import Definition
from bos.exts.mcp_client.incoming import watched
from bos.exts.mcp_client.transports import http_transport, stdio_transport

_MAX_PAGES = 200
_STDERR_TAIL = 600

# The SDK logs a traceback for each banner line, and for failures that it also raises.
if not (_sdk_logger := logging.getLogger("mcp.client")).level:
    _sdk_logger.setLevel(logging.CRITICAL)


class Connection:
    client: Client

    def __init__(
        self, definition: Definition, on_open: Callable[[Catalog], None], login: httpx2.Auth | None = None
    ) -> None:
        self.catalog = Catalog(protocol="", tools={}, skipped={}, resources=False, prompts=False)
        self._definition = definition
        self._on_open = on_open
        self._login = login
        self._is_open = False
        self._failure: BosError | None = None
        self._refusal = ""
        self._settled = asyncio.Event()
        self._ending = asyncio.Event()
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed with the task)
        # It outlives the turn that opened it, so it must not hold that turn's context.
        self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        self._task.add_done_callback(lambda _: self._stderr.close())

    @property
    def has_ended(self) -> bool:
        return self._ending.is_set()

    @property
    def is_closed(self) -> bool:
        return self._task.done()

    async def wait_until_open(self) -> None:
        await self._settled.wait()
        if not self._is_open:
            raise self._failure or self._definition.error("it was closed while it started. Try again.")

    async def aclose(self) -> None:
        self._end()
        await asyncio.wait([self._task])

    def _end(self) -> None:
        if not self._settled.is_set():
            self._task.cancel()
        self._ending.set()
        self._settled.set()

    def _time_out(self) -> None:
        seconds = self._definition.startup_timeout
        self._failure = self._error(f"it did not start within {seconds:g} s", "Check it, or raise `startup_timeout`.")
        self._end()

    async def _run(self) -> None:
        definition = self._definition
        timer = asyncio.get_running_loop().call_later(definition.startup_timeout, self._time_out)
        try:
            if "command" in definition.table:
                transport = stdio_transport(definition, self._stderr)
            else:
                transport = http_transport(definition, self._note_response, self._login)
            async with Client(
                watched(transport, self.catalog["skipped"], self._ending.set),
                client_info=Implementation(name="bos", version=version("bos-framework")),
                cache=None,
                validate_tool_results=False,  # the model reads a result as text, whatever its shape
            ) as self.client:
                await self._list()
                timer.cancel()
                self._is_open = True
                self._settled.set()
                await self._ending.wait()
        except Exception as error:  # noqa: BLE001 (whatever the SDK or the server does is told to the callers)
            self._failure = self._failure or self._explained(error, "could not connect")
        finally:
            timer.cancel()
            self._ending.set()
            self._settled.set()

    async def _list(self) -> None:
        offers = self.client.server_capabilities
        self.catalog["protocol"] = self.client.protocol_version
        self.catalog["resources"] = offers.resources is not None
        self.catalog["prompts"] = offers.prompts is not None
        if offers.tools is not None:
            add_tools(self.catalog, self._definition.name, await self.every_page(self.client.list_tools, "tools"))
        self._on_open(self.catalog)

    @staticmethod
    async def every_page(fetch: Callable[..., Awaitable[Any]], field: str) -> list[dict[str, Any]]:
        """It stops at a cursor that repeats. A list that the server does not implement is empty."""
        items: list[dict[str, Any]] = []
        cursor, seen = None, set[str | None]()
        while cursor not in seen and len(seen) < _MAX_PAGES:
            seen.add(cursor)
            try:
                page = await fetch(cursor=cursor)
            except MCPError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
                break
            items += [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in getattr(page, field)]
            cursor = page.next_cursor
        return items

    async def _note_response(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status."""
        if response.request.method == "POST":
            hint = ", so check its credentials" if response.status_code in (401, 403) else ""
            self._refusal = f" (HTTP {response.status_code}{hint})" if response.is_error else ""

    @asynccontextmanager
    async def explaining(self, may_retry: bool) -> AsyncIterator[None]:
        """Turns the SDK's failures into `BosError`. With `may_retry`, a forgotten session just ends the block."""
        try:
            yield
        except SessionNotFoundError as error:
            self._end()
            if not may_retry:
                raise self._explained(error, "it keeps losing the session") from None
        except ConnectionClosedError:
            self._end()
            advice = "The call may or may not have run, and was not repeated. The next call reconnects."
            lost = self._error("the connection was lost", advice)
            await asyncio.wait([self._task], timeout=0.5)  # a cause surfaces only as the transport unwinds
            raise self._failure or lost from None
        except MCPError as error:
            raise self._definition.error(f"{error.message}{self._refusal}") from None

    def _explained(self, error: BaseException, what: str) -> BosError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        for cause in (error, error.__cause__):
            if isinstance(cause, BosError):
                return cause
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        if self._is_open:
            return self._error(f"the connection was lost: {reason}", "The call may or may not have run.")
        return self._error(f"{what}: {reason}{self._refusal}", f"Check [mcp.{self._definition.name}].")

    def _error(self, problem: str, advice: str) -> BosError:
        said = ""
        if not self._stderr.closed:
            # Redacted before it is cut, so that the cut cannot leave half of a secret.
            size, window = os.fstat(self._stderr.fileno()).st_size, 65536
            text = posix.read_at(self._stderr.fileno(), window, max(0, size - window)).decode(errors="replace")
            said = printable(self._definition.services.secrets.redact(text).strip()[-_STDERR_TAIL:])
        return self._definition.error(f"{problem}. {advice}" + (f" It last printed: {said}" if said else ""))
