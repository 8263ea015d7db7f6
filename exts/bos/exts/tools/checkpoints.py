"""What each file was before a turn changed it. A turn has one folder, `<time>-<chat>-<turn>`. Every method blocks."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bos import posix
from bos.core import ConfigError, StoreError, TurnContext, store_errors, write_atomically
from bos.exts.tools.manifests import Entry, Manifest, discard, first_entry, load, save
from bos.exts.tools.restoring import remove_empty, restore
from bos.exts.tools.versions import version_at, version_of

_KEPT_SECONDS = 30 * 86400
_KEPT_BYTES = 256 * 2**20
_KEPT_TURNS = 500


class Replacement(NamedTuple):
    """One file's part in a change to several. None stands for no file."""

    real: str
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """None keeps the file's own."""


class ConflictError(ConfigError):
    """A file is not what a change was worked out from."""


class Checkpoints:
    def __init__(self, bos_dir: Path) -> None:
        self.folder = bos_dir / "checkpoints"

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps out every other write and undo, in any process."""
        with store_errors("write", self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            posix.lock(descriptor)
            yield
        finally:
            posix.unlock_and_close(descriptor)

    @contextlib.contextmanager
    def changing(self, turn: TurnContext, real: str, old: bytes | None, new: bytes) -> Iterator[None]:
        """Record the write that the block makes, and take that back if it fails. It needs the lock."""
        with store_errors("save a checkpoint in", self.folder):
            folder = self._folder_of(turn.chat_id, turn.turn_id)
            earlier = load(folder) or Manifest(
                chat_id=turn.chat_id, workspace=os.path.realpath(turn.services.workspace), files={}
            )
            entry = (earlier["files"].get(real) or first_entry(folder, real, old)).copy()
            entry["disturbed"] |= version_of(old) not in (entry["original"], *entry["expected"])
            entry["expected"] = [version_of(old), version_of(new)]
            save(folder, {**earlier, "files": {**earlier["files"], real: entry}})
        try:
            yield
        except OSError:
            with contextlib.suppress(OSError):
                save(folder, earlier)
                remove_empty(entry["new_folders"])
            raise

    def replace(self, chat_id: str, turn_id: str, workspace: Path, files: Sequence[Replacement]) -> None:
        """Change all the files or none, as a new turn's. One that already has its new content is no conflict."""
        with self.lock():
            versions = {each.real: version_at(each.real) for each in files}
            if stale := [f.real for f in files if versions[f.real] not in (version_of(f.old), version_of(f.new))]:
                names = ", ".join(os.path.relpath(each, workspace) for each in stale[:20])
                raise ConflictError(f"Nothing was applied, because something else has since changed {names}.")
            entries: dict[str, Entry] = {}
            with store_errors("save a checkpoint in", self.folder):
                folder = self._folder_of(chat_id, turn_id)
                for real, old, new, mode in files:
                    entry = entries[real] = first_entry(folder, real, old if versions[real] == version_of(old) else new)
                    entry["expected"] = [version_of(new)]
                    entry["restores_mode"] = mode is not None or new is None
                manifest = Manifest(chat_id=chat_id, workspace=os.path.realpath(workspace), files=entries)
                save(folder, manifest)
            try:
                for each in files:
                    _put(each)
            except StoreError as error:
                restore(folder, manifest, force=True)
                raise StoreError(f"Nothing was applied. {error}") from None

    def take_back(self, chat_id: str, turn_id: str) -> None:
        """Undo this turn's changes, if it has any."""
        with self.lock():
            for folder, manifest in self._changes(chat_id):
                if folder.name.endswith(f"-{turn_id}"):
                    restore(folder, manifest, force=False)

    def latest_chat(self, workspace: Path) -> str | None:
        """A preset's checkpoints are those of every folder that it ran in, so `workspace` picks among them."""
        real = os.path.realpath(workspace)
        return next((each["chat_id"] for _, each in self._changes() if each["workspace"] == real), None)

    def undo(self, chat_id: str, force: bool) -> dict[str, str]:
        """What was done to each file of the chat's latest checkpoint. An undo that was cut short can be run again."""
        with self.lock():
            for folder, manifest in self._changes(chat_id):
                return restore(folder, manifest, force)
        return {}

    def forget(self, chat_id: str) -> None:
        if self._turns(chat_id):
            with self.lock():
                for folder in self._turns(chat_id):
                    discard(folder)

    def _folder_of(self, chat_id: str, turn_id: str) -> Path:
        suffix = f"-{_tag(chat_id)}-{turn_id}"
        if not (folder := next(self.folder.glob(f"*{suffix}"), None)):
            self._prune()
            folder = self.folder / f"{time.time_ns():020}{suffix}"
            folder.mkdir(mode=0o700)
        return folder

    def _turns(self, chat_id: str | None = None) -> list[Path]:
        """Newest first."""
        return sorted(self.folder.glob(f"*-{'*' if chat_id is None else _tag(chat_id)}-*/"), reverse=True)

    def _changes(self, chat_id: str | None = None) -> Iterator[tuple[Path, Manifest]]:
        return ((folder, each) for folder in self._turns(chat_id) if (each := load(folder)) and each["files"])

    def _prune(self) -> None:
        room, oldest = _KEPT_BYTES, time.time() - _KEPT_SECONDS
        for count, folder in enumerate(self._turns(), 1):
            room -= sum(file.stat().st_size for file in folder.iterdir())
            if room < 0 or count >= _KEPT_TURNS or folder.stat().st_mtime < oldest:
                discard(folder)


def _put(file: Replacement) -> None:
    with store_errors("write", file.real):
        if file.new is None:
            Path(file.real).unlink(missing_ok=True)
            return
        write_atomically(file.real, file.new)
        if file.mode is not None:
            os.chmod(file.real, file.mode)


def _tag(chat_id: str) -> str:
    return version_of(chat_id.encode(errors="backslashreplace"))
