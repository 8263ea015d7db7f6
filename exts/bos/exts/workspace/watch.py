"""One turn's view of the workspace, which tells the agent's own changes from everyone else's."""

import time
from dataclasses import dataclass, field

from bos.exts.workspace.listing import Changes, Listing, change_time

_SECOND = 10**9
# File times come from a clock that lags by up to one tick; some file systems round them down to even seconds.
_TICK, _ROUNDING = _SECOND // 100, 2 * _SECOND


@dataclass
class Watch:
    previous: Listing | None
    """What the chat knew when its last turn ended."""
    start: Listing
    changes: Changes
    """Made behind the agent's back, and found so far."""
    is_stale: bool
    """Whether there are changes that the agent has not acknowledged by taking a snapshot."""
    _began: int = field(default_factory=time.time_ns)
    _noticed: set[tuple[str, int | None]] = field(default_factory=set)
    _calls: dict[object, int] = field(default_factory=dict)
    _spans: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def begin(cls, previous: Listing | None, start: Listing) -> "Watch":
        changes = start.changes_since(previous) if previous else Changes()
        return cls(previous, start, changes, bool(changes.paths))

    @property
    def may_have_written(self) -> bool:
        return bool(self._calls or self._spans)

    def call_began(self, call: object) -> None:
        self._calls[call] = time.time_ns()

    def call_ended(self, call: object) -> None:
        if began := self._calls.pop(call, None):
            self._spans.append((began, time.time_ns()))

    def notice(self, now: Listing) -> None:
        """Take in what others have changed during the turn."""
        found = self._foreign_changes(now)
        stamps = {(path, now.files.get(path)) for path in found.paths}
        if not stamps <= self._noticed:
            self._noticed |= stamps
            self.changes, self.is_stale = self.changes.merged(found), True

    def _foreign_changes(self, now: Listing) -> Changes:
        """Those since the turn began that no call of its own can have made."""
        changes = now.changes_since(self.start)
        spans = [*self._spans, *((began, time.time_ns()) for began in self._calls.values())]

        def is_foreign(path: str) -> bool:
            # A removal leaves no time behind, and a file in a folder that was moved keeps its old one.
            if (at := change_time(now.root + path)) is None or at < self._began - _TICK:
                return not spans
            slack = _TICK if at % _SECOND else _ROUNDING
            return not any(began - slack <= at <= ended for began, ended in spans)

        return Changes(*([*filter(is_foreign, each)] for each in (changes.added, changes.changed, changes.removed)))

    def known(self, end: Listing, *, was_told: bool) -> Listing:
        """What the chat knows after the turn. The changes that this leaves out are reported at the next one."""
        foreign = self._foreign_changes(end).paths
        if was_told or self.previous is None:
            return end.with_entries_of(self.start, foreign)
        return self.previous.with_entries_of(end, {*end.changes_since(self.start).paths} - {*foreign})
