"""What each file was before a turn changed it. Every method blocks.

A turn has one folder, `<time>-<chat>-<turn>`, with a manifest and a copy of each file, named by its version.
A workspace that holds its checkpoints may be moved or copied, so the paths in it are stored relative to that folder.
"""

import contextlib
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from bos import posix
from bos.core import ConfigError, StoreError, TurnContext, check_format, store_errors, write_atomically
from bos.exts.tools.path_policy import is_within
from bos.exts.tools.versions import ABSENT, version_at, version_of

_VERSION = 1
_MANIFEST = "turn.json"
_KEPT_SECONDS = 30 * 86400
_KEPT_BYTES = 256 * 2**20
_KEPT_TURNS = 500


class _Entry(TypedDict):
    original: str
    mode: int
    new_folders: list[str]
    expected: list[str]
    """The versions before and after the last write, since a crash can leave either."""
    disturbed: bool
    """Whether something else changed the file between two writes of the turn."""
    restores_mode: NotRequired[bool]


class Replacement(NamedTuple):
    """One file's part in a change to several. None stands for no file."""

    real: str
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """None keeps the file's own."""


class ConflictError(ConfigError):
    """A file is not what a change was worked out from."""


class _Manifest(TypedDict):
    chat_id: str
    workspace: str
    files: dict[str, _Entry]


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
            earlier = _load(folder) or _Manifest(
                chat_id=turn.chat_id, workspace=os.path.realpath(turn.services.workspace), files={}
            )
            entry = (earlier["files"].get(real) or _first_entry(folder, real, old)).copy()
            entry["disturbed"] |= version_of(old) not in (entry["original"], *entry["expected"])
            entry["expected"] = [version_of(old), version_of(new)]
            _save(folder, {**earlier, "files": {**earlier["files"], real: entry}})
        try:
            yield
        except OSError:
            with contextlib.suppress(OSError):
                _save(folder, earlier)
                _remove_empty(entry["new_folders"])
            raise

    def replace(self, chat_id: str, turn_id: str, workspace: Path, files: Sequence[Replacement]) -> None:
        """Change all the files or none, as a new turn's. One that already has its new content is no conflict."""
        with self.lock():
            versions = {each.real: version_at(each.real) for each in files}
            if stale := [f.real for f in files if versions[f.real] not in (version_of(f.old), version_of(f.new))]:
                names = ", ".join(os.path.relpath(each, workspace) for each in stale[:20])
                raise ConflictError(f"Nothing was applied, because something else has since changed {names}.")
            entries: dict[str, _Entry] = {}
            with store_errors("save a checkpoint in", self.folder):
                folder = self._folder_of(chat_id, turn_id)
                for real, old, new, mode in files:
                    entry = entries[real] = _first_entry(
                        folder, real, old if versions[real] == version_of(old) else new
                    )
                    entry["expected"] = [version_of(new)]
                    entry["restores_mode"] = mode is not None or new is None
                manifest = _Manifest(chat_id=chat_id, workspace=os.path.realpath(workspace), files=entries)
                _save(folder, manifest)
            try:
                for each in files:
                    _put(each)
            except StoreError as error:
                _undo(folder, manifest, force=True)
                raise StoreError(f"Nothing was applied. {error}") from None

    def take_back(self, chat_id: str, turn_id: str) -> None:
        """Undo this turn's changes, if it has any."""
        with self.lock():
            for folder, manifest in self._changes(chat_id):
                if folder.name.endswith(f"-{turn_id}"):
                    _undo(folder, manifest, force=False)

    def latest_chat(self, workspace: Path) -> str | None:
        """A preset's checkpoints are those of every folder that it ran in, so `workspace` picks among them."""
        real = os.path.realpath(workspace)
        return next((each["chat_id"] for _, each in self._changes() if each["workspace"] == real), None)

    def undo(self, chat_id: str, force: bool) -> dict[str, str]:
        """What was done to each file of the chat's latest checkpoint. An undo that was cut short can be run again."""
        with self.lock():
            for folder, manifest in self._changes(chat_id):
                return _undo(folder, manifest, force)
        return {}

    def forget(self, chat_id: str) -> None:
        if self._turns(chat_id):
            with self.lock():
                for folder in self._turns(chat_id):
                    _discard(folder)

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

    def _changes(self, chat_id: str | None = None) -> Iterator[tuple[Path, _Manifest]]:
        return ((folder, each) for folder in self._turns(chat_id) if (each := _load(folder)) and each["files"])

    def _prune(self) -> None:
        room, oldest = _KEPT_BYTES, time.time() - _KEPT_SECONDS
        for count, folder in enumerate(self._turns(), 1):
            room -= sum(file.stat().st_size for file in folder.iterdir())
            if room < 0 or count >= _KEPT_TURNS or folder.stat().st_mtime < oldest:
                _discard(folder)


def _undo(folder: Path, manifest: _Manifest, force: bool) -> dict[str, str]:
    files = manifest["files"]
    current = {real: version_at(real) for real in files}
    pending = {
        real: entry
        for real, entry in files.items()
        if current[real] != entry["original"] or _has_other_mode(real, entry)
    }
    changed = [
        real
        for real, entry in pending.items()
        if entry["disturbed"] or current[real] not in (entry["original"], *entry["expected"])
    ]
    if changed and not force:
        raise StoreError(
            f"Nothing was undone, because something else has since changed {', '.join(changed)}. "
            "To lose those changes too, add --force."
        )
    originals = {real: _original(folder, real, entry) for real, entry in pending.items()}
    done = {real: _restore(real, originals[real], entry) for real, entry in pending.items()}
    _remove_empty([each for entry in files.values() for each in entry["new_folders"]])
    _discard(folder)
    return {real: done.get(real, "unchanged") for real in files}


def _has_other_mode(real: str, entry: _Entry) -> bool:
    is_watched = entry.get("restores_mode", False) and os.path.isfile(real)
    return is_watched and stat.S_IMODE(os.stat(real).st_mode) != entry["mode"]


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


def _load(folder: Path) -> _Manifest | None:
    with store_errors("read", folder):
        try:
            manifest: _Manifest = json.loads((folder / _MANIFEST).read_bytes())
            check_format(dict(manifest), folder, _VERSION)
            home = os.path.realpath(folder)
            return _with_paths(manifest, lambda path: os.path.normpath(os.path.join(home, path)))
        except FileNotFoundError:  # the process ended before the turn's first write
            return None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _damaged(folder) from None


def _with_paths(manifest: _Manifest, convert: Callable[[str], str]) -> _Manifest:
    files: dict[str, _Entry] = {
        convert(path): {**entry, "new_folders": [*map(convert, entry["new_folders"])]}
        for path, entry in manifest["files"].items()
    }
    return {**manifest, "workspace": convert(manifest["workspace"]), "files": files}


def _save(folder: Path, manifest: _Manifest) -> None:
    home, workspace = os.path.realpath(folder), manifest["workspace"]
    if is_within(home, workspace):
        manifest = _with_paths(manifest, lambda p: os.path.relpath(p, home) if is_within(p, workspace) else p)
    write_atomically(folder / _MANIFEST, json.dumps({"v": _VERSION, **manifest}).encode(), mode=0o600)


def _discard(folder: Path) -> None:
    with store_errors("remove", folder):
        (folder / _MANIFEST).unlink(missing_ok=True)  # first, so that half a checkpoint is none
        shutil.rmtree(folder)


def _damaged(folder: Path) -> StoreError:
    return StoreError(f"The checkpoint {folder} is damaged. Remove that folder to go on without it.")


def _first_entry(folder: Path, real: str, old: bytes | None) -> _Entry:
    if old is not None:
        write_atomically(folder / version_of(old), old, mode=0o600)
    return _Entry(
        original=version_of(old),
        mode=0 if old is None else stat.S_IMODE(os.stat(real).st_mode),
        new_folders=[str(each) for each in Path(real).parents if not each.exists()],
        expected=[],
        disturbed=False,
    )


def _original(folder: Path, real: str, entry: _Entry) -> bytes | None:
    if os.path.realpath(real) != real or (os.path.exists(real) and not os.path.isfile(real)):
        raise StoreError(f"Nothing was undone, because {real} is no longer a plain file. Move it away, and try again.")
    if entry["original"] == ABSENT:
        return None
    with contextlib.suppress(OSError):
        if version_of(content := (folder / entry["original"]).read_bytes()) == entry["original"]:
            return content
    raise _damaged(folder)


def _restore(real: str, content: bytes | None, entry: _Entry) -> str:
    with store_errors("restore", real):
        if content is None:
            os.unlink(real)
            return "removed"
        write_atomically(real, content, mode=entry["mode"])
        if entry.get("restores_mode"):
            os.chmod(real, entry["mode"])
        return "restored"


def _remove_empty(folders: list[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
