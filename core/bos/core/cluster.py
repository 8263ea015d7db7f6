"""What a mail route provides if several machines share it. With such a one, their gateways are one service."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol, runtime_checkable

from bos.core.errors import ConfigError
from bos.core.services import Services


@runtime_checkable
class Cluster(Protocol):
    """A mail route that joins several gateways into one service."""

    def broadcast(self, news: Any) -> None:
        """Send plain JSON of any size to every other node, in order, without waiting. An outage may lose some."""

    def news(self) -> AsyncIterator[Any]:
        """What the other nodes broadcast. It gives None on each connecting, and wherever some were missed."""

    async def lead(self, name: str, work: Callable[[], Awaitable[object]]) -> None:
        """Until cancelled: run `work` whenever this node is the one that holds `name`, and cancel it on losing that."""


async def cluster_of(services: Services) -> Cluster | None:
    """The mail route, if it is a cluster. The chat store and the job runner must then say `is_shared = True`."""
    if not isinstance(route := await services.get("mail_route"), Cluster):
        return None
    parts = {"chat_store": await services.get("chat_store"), "job_runner": await services.get("job_runner")}
    for kind, part in parts.items():
        if not getattr(part, "is_shared", False):
            raise ConfigError(
                f"{services.harness['mail_route']} joins gateways into one service, but {services.harness[kind]} is "
                f"local to one machine. In [harness], choose a shared {kind} or a local mail_route."
            )
    return route
