"""A copy of the workspace as a captured turn found it, as far as that can be known."""

import contextlib
import os
import stat
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path

from bos.core import BosError, Services, run_in_thread, store_errors, write_atomically
from bos.exts.evaluation.isolation import Copy, FileChange, Snapshot, copy_of, snapshot_of
from bos.exts.evaluation.isolation.changes import Version
from bos.exts.evaluation.shadow.formats import Capture
from bos.exts.tools.contract import is_within

_PLAIN_FILE = stat.S_IFREG | 0o644


class Stage:
    """The files that have not changed since the turn began, and the captured ones. No later version gets in."""

    def __init__(self, capture: Capture, snapshot: Snapshot) -> None:
        self.capture = capture
        self._snapshot = snapshot
        self._modes: dict[str, int] = {}
        """Of the files that have changed since."""
        self._restored: dict[str, str] = {}

    def _wind_back(self) -> None:
        entries = self._snapshot.entries
        for place, entry in list(entries.items()):
            if not stat.S_ISDIR(entry.mode) and self._has_changed(f"{self.capture['workspace']}/{place}"):
                self._modes[place] = entries.pop(place).mode
        before = self.capture["files_before"]
        self._restored = {place: text for place, text in before.items() if text is not None and place not in entries}

    def _has_changed(self, path: str) -> bool:
        """By the time that no program can set."""
        try:
            return os.lstat(path).st_ctime > self.capture["started_at"]
        except OSError:
            return True

    def lacks(self, place: str) -> bool:
        """Whether the turn could have found a file here that a copy does not have."""
        if place in self.capture["files_before"] or place in self._snapshot.entries:
            return False
        path = Path(self.capture["workspace"], place)
        nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
        is_gone = not is_within(str(nearest), self.capture["workspace"])
        return nearest == path or is_gone or self._has_changed(str(nearest))

    def lacking_under(self, place: str) -> list[str]:
        """The files that a search from `place` would miss."""
        if not self._snapshot.is_live:
            return [place]
        unknown = self._modes.keys() - self.capture["files_before"].keys()
        missed = sorted(each for each in unknown if place == "." or is_within(each, place))
        return missed or [place] * (place != "." and self.lacks(place))

    def lacking_of(self, places: Iterable[str]) -> list[str]:
        """Those that are in the workspace now, and not in a copy."""
        return [each for each in places if os.path.lexists(f"{self.capture['workspace']}/{each}") and self.lacks(each)]

    @contextlib.asynccontextmanager
    async def copy(self) -> AsyncIterator[Copy]:
        async with copy_of(self._snapshot) as copy:
            await copy.ready()
            await self.write(copy, self._restored)
            yield copy

    async def write(self, copy: Copy, files: Mapping[str, str | None]) -> None:
        await run_in_thread(self._write, copy, files)

    def _write(self, copy: Copy, files: Mapping[str, str | None]) -> None:
        for place, text in files.items():
            path = os.path.realpath(copy.workspace / place)
            if not is_within(path, str(copy.workspace)):
                raise BosError(f"{place} now leads out of the workspace, so the turn cannot be staged.")
            with store_errors("write", path):
                if text is None:
                    Path(path).unlink(missing_ok=True)
                else:
                    write_atomically(path, text.encode(), mode=stat.S_IMODE(self._mode(place)), durable=False)
            copy.written.add(place)

    def _mode(self, place: str) -> int:
        return mode if stat.S_ISREG(mode := self._modes.get(place, 0)) else _PLAIN_FILE

    def own_changes(self, changes: Iterable[FileChange]) -> list[FileChange]:
        """To a copy, the captured files are additions. This measures against them instead."""
        rebased = (
            change._replace(old=Version(change.new.mode, self._restored[change.path].encode()))
            if change.path in self._restored and change.new
            else change
            for change in changes
        )
        return [change for change in rebased if change.old != change.new]


@contextlib.asynccontextmanager
async def stage_of(services: Services, capture: Capture) -> AsyncIterator[Stage]:
    async with contextlib.AsyncExitStack() as stack:
        snapshot = None
        if os.path.realpath(services.workspace) == capture["workspace"]:
            try:
                snapshot = await stack.enter_async_context(snapshot_of(services))
            except BosError as error:
                services.registry.warn(f"Replays get only the captured files: {error}", fault=False)
        stage = Stage(capture, snapshot or await stack.enter_async_context(snapshot_of(services, {})))
        await run_in_thread(stage._wind_back)
        yield stage
