"""The files of a workspace at one moment: what each copy starts from, and what its changes are measured against."""

import os
import stat
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from bos import posix
from bos.core import BosError, Services, run_in_thread, store_errors
from bos.exts.evaluation.isolation.listing import is_own, unignored
from bos.exts.evaluation.isolation.repository import Repository, repository_of
from bos.exts.tools.contract import is_within, policy_for

MAX_FILES = 100_000
MAX_BYTES = 2**30
_AN_HOUR_NS = 3600 * 10**9


class Entry(NamedTuple):
    mode: int
    """With the type: a file, a folder or a link."""
    modified_ns: int
    offset: int
    size: int


class Snapshot:
    """The contents lie in one file without a name, which the system removes however the process ends."""

    def __init__(self, services: Services, pack: IO[bytes], *, is_live: bool) -> None:
        self.policy = policy_for(services)
        self.workspace = services.workspace
        self.is_live = is_live
        self.entries: dict[str, Entry] = {}
        self.withheld: list[str] = []
        """Secret, unreadable or BOS's own."""
        self.repository: Repository | None = None
        self._pack = pack
        self._size = 0

    def content(self, name: str) -> bytes:
        """Of a link, its target."""
        entry = self.entries[name]
        return posix.read_at(self._pack.fileno(), entry.size, entry.offset)

    def link_target(self, path: str) -> str:
        """For the copy of a link: relative if it leads into the workspace, so that it then leads into the copy."""
        real = os.path.realpath(path)
        return os.path.relpath(real, os.path.dirname(path)) if is_within(real, self.policy.workspace) else real

    def _take_workspace(self) -> None:
        repository = self.repository = repository_of(self.workspace)
        names = set(repository.tracked_in_workspace if repository else ())
        for name in unignored(self.workspace, in_repository=bool(repository)):
            names.add(name)
            self._require_room(len(names), 0)
        links: tuple[str, ...] = ()
        for name in sorted(names):
            path = os.path.join(self.policy.workspace, name)
            if is_own(name) or self.policy.is_secret(path) or name.startswith(links):
                self.withheld.append(name)
                continue
            try:
                status = os.lstat(path)
                self._require_room(0, self._size + status.st_size)
                content = self._read(path, status.st_mode)
            except (FileNotFoundError, NotADirectoryError):  # deleted, and not yet committed
                continue
            except OSError:
                content = None
            if content is None:
                self.withheld.append(name)
            else:
                self._add(name, status.st_mode, status.st_mtime_ns, content)
                links += (f"{name}/",) * stat.S_ISLNK(status.st_mode)

    def _read(self, path: str, mode: int) -> bytes | None:
        if stat.S_ISREG(mode):
            with open(path, "rb", buffering=0) as file:
                return file.readall()
        if stat.S_ISLNK(mode):
            return os.fsencode(self.link_target(path))
        return b"" if stat.S_ISDIR(mode) else None

    def _take_files(self, files: Mapping[str, bytes | str]) -> None:
        for name, content in files.items():
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or not path.parts or is_own(name):
                raise BosError(f"{name!r} cannot be a file of a copy. Give a relative path inside the workspace.")
            data = content.encode() if isinstance(content, str) else content
            self._require_room(len(files), self._size + len(data))
            self._add(str(path), stat.S_IFREG | 0o644, time.time_ns() - _AN_HOUR_NS, data)

    def _add(self, name: str, mode: int, modified_ns: int, content: bytes) -> None:
        self.entries[name] = Entry(mode, modified_ns, self._size, len(content))
        self._size += self._pack.write(content)

    def _require_room(self, files: int, size: int) -> None:
        if files > MAX_FILES or size > MAX_BYTES:
            raise BosError(
                f"{self.workspace} is too large to copy: the limits are {MAX_FILES:,} files and "
                f"{MAX_BYTES // 2**20:,} MiB. List what is not needed in .gitignore."
            )


@asynccontextmanager
async def snapshot_of(services: Services, files: Mapping[str, bytes | str] | None = None) -> AsyncIterator[Snapshot]:
    """Of the live workspace, less ignored and secret files and BOS's own; or else of `files`, by relative path."""
    with tempfile.TemporaryFile() as pack:
        snapshot = Snapshot(services, pack, is_live=files is None)
        with store_errors("write", tempfile.gettempdir()):
            await (
                run_in_thread(snapshot._take_workspace) if files is None else run_in_thread(snapshot._take_files, files)
            )
            pack.flush()
        yield snapshot
