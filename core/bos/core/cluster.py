"""What a mail route provides if several machines share it. With such a one, their gateways are one service."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Cluster(Protocol):
    def broadcast(self, news: Any) -> None:
        """Send plain JSON of any size to every other node, in order, without waiting. An outage may lose some."""

    def news(self) -> AsyncIterator[Any]:
        """What the other nodes broadcast. It gives None on each connecting, since some may have been missed."""

    async def lead(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        """Until cancelled: run `work` whenever this node is the one that holds `name`, and cancel it on losing that."""
