"""A turn's time, in a way that is fair to compare: a replay's tools answer at once, and ask nobody."""

import time

from bos.core import TurnEvent

DELEGATING_TOOL = "AskSubagent"


def innermost(event: TurnEvent) -> TurnEvent:
    """The event itself, or the subagent's that it carries."""
    return innermost(event.event) if event.event else event


class Stopwatch:
    """Runs from its making, except while a tool does. A subagent's own requests count."""

    def __init__(self) -> None:
        self._since = time.perf_counter()
        self._counted = 0.0
        self._tools = 0

    def observe(self, event: TurnEvent) -> None:
        event = innermost(event)
        if event.type in ("tool_start", "tool_end") and event.call and event.call.name != DELEGATING_TOOL:
            self._counted, self._since = self.seconds, time.perf_counter()
            self._tools += 1 if event.type == "tool_start" else -1

    @property
    def seconds(self) -> float:
        return self._counted + (0 if self._tools else time.perf_counter() - self._since)
