"""One copy of a snapshot, on disk."""

import asyncio
import contextlib
import os
import re
import stat
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from bos.core import BosError, run_in_thread, store_errors
from bos.exts.evaluation.isolation.changes import MAX_CHANGED_BYTES, FileChange, Version
from bos.exts.evaluation.isolation.dependencies import DEPENDENCIES, copy_dependencies
from bos.exts.evaluation.isolation.listing import unignored
from bos.exts.evaluation.isolation.scratch import scratch_folder
from bos.exts.evaluation.isolation.snapshots import Entry, Snapshot

MAX_CHANGES = 2000
MAX_BYTES_OF_CHANGES = 64 * 2**20
# Threads that each make many short system calls fight for the interpreter, and take twice as long as in turn.
_in_turn = threading.Lock()


class Copy:
    """It fills in the background, while the model thinks. Await `ready` before you use `workspace` yourself."""

    def __init__(self, snapshot: Snapshot, folder: Path, dependencies: Sequence[str]) -> None:
        self.snapshot = snapshot
        self._top = folder / "tree"
        self.workspace = self._top / (snapshot.repository.prefix if snapshot.repository else "")
        self.state = folder / "state"
        self.written: set[str] = set()
        """Paths that count as changes even if they are ignored."""
        self._dependencies = dependencies
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._steps: dict[str, asyncio.Task[None]] = {}
        self._is_over = self._is_used = False

    def start(self, first: Iterable[str] = ()) -> None:
        """Write the files that a prompt may be made from, the top folder's Markdown and `first`. Begin on the rest."""
        if "files" not in self._steps:
            entries = self.snapshot.entries
            early = {*(name for name in entries if "/" not in name and name.lower().endswith(".md")), *first}
            early |= {os.path.relpath(self.snapshot.policy.resolve(name), self.snapshot.workspace) for name in early}
            with store_errors("write", self.workspace):
                self.workspace.mkdir(parents=True)
                self._write(sorted(early & entries.keys()))
            self._step("files", self._fill)

    async def ready(self, *, for_commands: bool = False) -> None:
        """Wait until every file is there; `for_commands`, the ignored folders such as node_modules too."""
        self._is_used = True
        self.start()
        await asyncio.shield(self._steps["files"])
        if for_commands and self.snapshot.is_live:
            arguments = self.snapshot, self._dependencies, self.workspace, self.relocate, lambda: self._is_over
            await asyncio.shield(self._step("dependencies", partial(copy_dependencies, *arguments)))

    def relocate(self, text: str) -> str:
        """With the copy's path wherever the text has the real workspace's."""
        real = self.snapshot.policy.workspace
        if self.workspace.is_relative_to(real):
            return text
        return re.sub(rf"(?<![\w.-]){re.escape(real)}(?![\w.-])", lambda _: str(self.workspace), text)

    async def changes(self) -> list[FileChange]:
        """By path. New files that are ignored do not count, unless they are in `written`."""
        if not self._is_used:
            return []
        await self.ready()

        def compare() -> list[FileChange]:
            with _in_turn, store_errors("read", self.workspace):
                return self._compare()

        return await run_in_thread(compare)

    def _step(self, name: str, work: Callable[[], None]) -> asyncio.Task[None]:
        async def run() -> None:
            with store_errors("write", self.workspace):
                await run_in_thread(work)

        if name not in self._steps:
            self._steps[name] = asyncio.create_task(run())
        return self._steps[name]

    def _fill(self) -> None:
        with _in_turn:
            self._write([name for name in self.snapshot.entries if name not in self._stamps])
        if self.snapshot.repository and not self._is_over:
            self.snapshot.repository.create(self._top, self.snapshot.withheld)

    def _write(self, names: Sequence[str]) -> None:
        root, folders = str(self.workspace), {""}
        for name in names:
            if self._is_over:
                return
            entry, path = self.snapshot.entries[name], f"{root}/{name}"
            is_folder = stat.S_ISDIR(entry.mode)
            if (folder := name if is_folder else name.rpartition("/")[0]) not in folders:
                os.makedirs(f"{root}/{folder}", exist_ok=True)
                folders.add(folder)
            if stat.S_ISLNK(entry.mode):
                os.symlink(self.snapshot.content(name), path)
            elif not is_folder:
                _create(path, self.snapshot.content(name), entry)
            self._stamps[name] = _stamp(os.lstat(path))

    def _compare(self) -> list[FileChange]:
        root, changes, room = str(self.workspace), [], MAX_BYTES_OF_CHANGES
        found = {*unignored(self.workspace, in_repository=bool(self.snapshot.repository)), *self.written}
        left_out = {".git", *self._dependencies}
        added = (name for name in found - self.snapshot.entries.keys() if left_out.isdisjoint(name.split("/")))
        for name in sorted([*self.snapshot.entries, *added]):
            try:
                status = os.lstat(path := f"{root}/{name}")
            except (FileNotFoundError, NotADirectoryError):
                status = None
            if status and _stamp(status) == self._stamps.get(name):
                continue
            old, new = self._original(name), _version_at(path, status) if status else None
            if old != new or (new and new.content is None):
                changes.append(FileChange(name, old, new))
                room -= sum(len(each.content or b"") for each in (old, new) if each)
            if len(changes) > MAX_CHANGES or room < 0:
                raise BosError(
                    f"The run changed over {MAX_CHANGES:,} files or {MAX_BYTES_OF_CHANGES // 2**20} MiB. "
                    "List what it generates in .gitignore."
                )
        return changes

    def _original(self, name: str) -> Version | None:
        if not (entry := self.snapshot.entries.get(name)) or stat.S_ISDIR(entry.mode):
            return None
        return Version(entry.mode, self.snapshot.content(name) if entry.size <= MAX_CHANGED_BYTES else None)

    async def _stop(self) -> None:
        self._is_over = True
        await asyncio.gather(*self._steps.values(), return_exceptions=True)


def _create(path: str, content: bytes, entry: Entry) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        while content:
            content = content[os.write(file, content) :]
        os.chmod(file, entry.mode & 0o777)
        os.utime(file, ns=(entry.modified_ns, entry.modified_ns))  # so that `make` sees what is out of date
    finally:
        os.close(file)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _version_at(path: str, status: os.stat_result) -> Version | None:
    if os.path.realpath(folder := os.path.dirname(path)) != folder:  # a folder has become a link
        return None
    if stat.S_ISLNK(status.st_mode):
        return Version(status.st_mode, os.fsencode(os.readlink(path)))
    if not stat.S_ISREG(status.st_mode):
        return None
    return Version(status.st_mode, Path(path).read_bytes() if status.st_size <= MAX_CHANGED_BYTES else None)


@contextlib.asynccontextmanager
async def copy_of(snapshot: Snapshot, dependencies: Sequence[str] = DEPENDENCIES) -> AsyncIterator[Copy]:
    """`dependencies` names the ignored files and folders that are copied too, before the first command."""
    async with scratch_folder() as folder:
        copy = Copy(snapshot, folder, dependencies)
        try:
            yield copy
        finally:
            await copy._stop()
