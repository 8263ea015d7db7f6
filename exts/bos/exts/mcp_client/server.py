"""A server as an app uses it: known from the cache, connected on first use, and again after a failure."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from bos.core import BosError, ToolError, digest, read_cache, run_in_thread, write_cache
from bos.exts.mcp_client.catalog import Catalog
from bos.exts.mcp_client.definition import Definition

if TYPE_CHECKING:
    from bos.exts.mcp_client.connection import Connection

T = TypeVar("T")

_CACHE_FORMAT = 1


class Server:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._connections: list[Connection] = []
        """The last is the current one. Any others are still closing."""

    @property
    def _cache_name(self) -> str:
        each = self.definition
        return "mcp-" + digest(
            _CACHE_FORMAT, each.name, each.expanded(run_commands=False), each.bearer, each.services.workspace
        )

    def cached(self) -> Catalog | None:
        catalog: Catalog | None = read_cache(self._cache_name)
        return catalog

    async def catalog(self) -> Catalog:
        """It warns of unusable tools only on first sight, since the user cannot mend them."""
        if catalog := self.cached():
            return catalog
        catalog = (await self.connect()).catalog
        for name, reason in catalog["skipped"].items():
            warning = self.definition.error(f"its tool {name!r} is left out: {reason}.")
            self.definition.services.registry.warn(str(warning))
        return catalog

    async def connect(self) -> Connection:
        """Raises `BosError`. Callers that arrive together share one attempt."""
        if not self._connections:
            self.definition.check()
            # The SDK's import would stall every other chat for half a second.
            await run_in_thread(importlib.import_module, name="bos.exts.mcp_client.connection")
        if not self._connections or self._connections[-1].has_ended:
            from bos.exts.mcp_client.connection import Connection

            self._connections = [each for each in self._connections if not each.is_closed]
            self._connections.append(Connection(self.definition, self._remember))
        connection = self._connections[-1]
        await connection.wait_until_open()
        return connection

    def _remember(self, catalog: Catalog) -> None:
        write_cache(self._cache_name, catalog)

    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """Raises `ToolError`. It is tried again only if the server says that it refused the request unread."""
        try:
            for may_retry in (True, False):
                connection = await self.connect()
                async with connection.explaining(may_retry):
                    return await work(connection)
        except BosError as error:
            raise ToolError(str(error)) from None
        raise AssertionError("the last attempt returns or raises")

    async def aclose(self) -> None:
        await asyncio.gather(*(each.aclose() for each in self._connections))
