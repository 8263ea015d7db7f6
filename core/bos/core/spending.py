"""The tokens that turns use, and what they cost."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from bos.core.llm import Usage


class Request(NamedTuple):
    """One reply of a model. Prices can depend on a request's size, so they are kept apart."""

    model: str
    usage: Usage


class Spending:
    """A turn's requests, with those of its summaries, its tools and its subagents."""

    def __init__(self, parent: "Spending | None" = None) -> None:
        self.requests: list[Request] = []
        self.usage: Usage = {}
        self._parent = parent

    def add(self, request: Request) -> None:
        self.requests.append(request)
        _add_to(self.usage, request.usage)
        if self._parent:
            self._parent.add(request)


current_spending: ContextVar[Spending | None] = ContextVar("current_spending", default=None)


def requests_in(records: Iterable[Any]) -> list[Request]:
    """The requests that a chat's stored records account for."""
    entries = (entry for record in records for entry in record["metadata"].get("spent", ()))
    return [Request(entry["model"], entry["usage"]) for entry in entries]


def total_usage(requests: Iterable[Request]) -> Usage:
    """The sum of each kind of token."""
    total: Usage = {}
    for request in requests:
        _add_to(total, request.usage)
    return total


def _add_to(total: Usage, usage: Usage) -> None:
    for key, count in usage.items():
        total[key] = total.get(key, 0) + count
