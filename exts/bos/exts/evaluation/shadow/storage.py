"""Where captures and scorecards are kept: private files on this machine. What is not async blocks.

A capture is `captures/<id>.<chat tag>.json`, and its id starts with its time. So listing, retention and forgetting
a chat read no file, and a turn pays for one write.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from bos.core import BosError, JsonlFile, Services, StoreError, decode_line, run_in_thread, store_errors
from bos.exts.evaluation.shadow.formats import VERSION, Capture, Scorecard

DAY = 86400
SWEEP_SECONDS = 3600
_TIME_DIGITS = 11
_WRITING_SECONDS = 10


class NotFound(BosError):
    """No capture or replay has that id."""


def new_id(now: float) -> str:
    return f"{int(now * 1000):0{_TIME_DIGITS}x}{os.urandom(3).hex()[:5]}"


def id_in(name: str) -> str:
    return name.partition(".")[0]


def _time_in(name: str) -> float:
    return int(name[:_TIME_DIGITS], 16) / 1000


def _ending(chat_id: str) -> str:
    return f".{hashlib.sha256(chat_id.encode(errors='backslashreplace')).hexdigest()[:32]}.json"


def _dated(folder: str, ending: str) -> list[str]:
    with store_errors("read", folder), contextlib.suppress(FileNotFoundError):
        names = (name for name in os.listdir(folder) if name.endswith(ending))
        return sorted((name for name in names if not name[:_TIME_DIGITS].strip("0123456789abcdef")), reverse=True)
    return []


def _unlink(path: str) -> None:
    with store_errors("remove", path), contextlib.suppress(FileNotFoundError):
        os.unlink(path)


class Store:
    def __init__(self, services: Services) -> None:
        self.folder = services.bos_dir / "shadow"
        self._captures = str(self.folder / "captures")
        self._scorecards = str(self.folder / "scorecards")
        self._warn = services.registry.warn

    def add(self, capture_id: str, chat_id: str, content: bytes) -> None:
        path, flags = f"{self._captures}/{capture_id}{_ending(chat_id)}", os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with store_errors("write", path):
            try:
                descriptor = os.open(path, flags, 0o600)
            except FileNotFoundError:
                self._make_folders()
                descriptor = os.open(path, flags, 0o600)
            try:
                while content:
                    content = content[os.write(descriptor, content) :]
            except OSError:
                os.unlink(path)
                raise
            finally:
                os.close(descriptor)

    def _make_folders(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        os.makedirs(self._captures, 0o700, exist_ok=True)

    def names(self, chat_id: str | None = None) -> list[str]:
        """Those of the captures' files, newest first."""
        return _dated(self._captures, ".json" if chat_id is None else _ending(chat_id))

    def name_of(self, capture_id: str) -> str:
        if name := next((name for name in self.names() if id_in(name) == capture_id), None):
            return name
        raise NotFound(f"There is no capture {capture_id[:80]!r}. See: boscli eval shadow list")

    def has(self, name: str) -> bool:
        return os.path.exists(f"{self._captures}/{name}")

    def read(self, name: str) -> Capture | None:
        """None if it is gone, still being written, or unusable, which gets a warning."""
        path = Path(self._captures, name)
        with store_errors("read", path):
            try:
                value = decode_line(path.read_bytes()) or {}
            except FileNotFoundError:
                return None
        if value.get("v") == VERSION and Capture.__required_keys__ <= value.keys():
            return cast(Capture, value)
        if value or time.time() - _time_in(name) > _WRITING_SECONDS:
            remedy = f"Upgrade BOS, or run: boscli eval shadow delete {id_in(name)}"
            self._warn(f"The capture {path} is skipped: it is damaged, or from a newer BOS. {remedy}", fault=False)
        return None

    def require(self, name: str) -> Capture:
        if capture := self.read(name):
            return capture
        raise StoreError(f"The capture {id_in(name)} cannot be read. Run: boscli eval shadow delete {id_in(name)}")

    def captures(self, names: Iterable[str]) -> Iterator[Capture]:
        return filter(None, map(self.read, names))

    def ids_with_scorecards(self) -> set[str]:
        return set(map(id_in, _dated(self._scorecards, ".jsonl")))

    def scorecard_file(self, capture_id: str) -> JsonlFile[Scorecard]:
        """Its lock is held while the capture is replayed."""
        return JsonlFile(f"{self._scorecards}/{capture_id}.jsonl", _scorecard)

    async def scorecards(self, capture_id: str) -> list[Scorecard]:
        """The newest of each variant."""
        return list({card["id"]: card for card in await self.scorecard_file(capture_id).read()}.values())

    async def delete(self, given_id: str) -> None:
        """A capture with its scorecards; or, by `<capture id>.<variant>`, one replay's."""
        name = await run_in_thread(self.name_of, id_in(given_id))
        if given_id == id_in(name):
            await run_in_thread(self.remove, [name])
            return
        async with (file := self.scorecard_file(id_in(name))).lock():
            cards = await file.read()
            if all(card["id"] != given_id for card in cards):
                raise NotFound(f"There is no replay {given_id[:100]!r}. See: boscli eval shadow show {id_in(name)}")
            await file.replace(card for card in cards if card["id"] != given_id)

    def remove(self, names: list[str]) -> int:
        for name in names:
            # In this order, so that a replay that is under way cannot leave a scorecard behind.
            _unlink(f"{self._captures}/{name}")
            _unlink(f"{self._scorecards}/{id_in(name)}.jsonl")
        return len(names)

    def purge(self, retention_days: float) -> int:
        oldest = time.time() - retention_days * DAY
        count = self.remove([name for name in self.names() if _time_in(name) <= oldest])
        for name in _dated(self._scorecards, ".jsonl"):  # those that a crash has left
            if _time_in(name) <= oldest:
                _unlink(f"{self._scorecards}/{name}")
        return count

    def sweep(self, retention_days: float) -> None:
        """`purge`, unless some process did so lately. A failure is a warning."""
        mark = self.folder / "swept"
        try:
            with store_errors("write", mark), contextlib.suppress(FileNotFoundError):
                if not (mark.exists() and abs(time.time() - mark.stat().st_mtime) < SWEEP_SECONDS):
                    mark.touch(0o600)
                    self.purge(retention_days)
        except StoreError as error:
            self._warn(f"Old shadow captures were not removed: {error}")

    def identity(self) -> str:
        """A name for this folder of captures, which no other machine's has."""
        with store_errors("write", self.folder):
            self._make_folders()
            with contextlib.suppress(FileExistsError):  # a link is made with its content, or not at all
                (self.folder / "identity").symlink_to(os.urandom(6).hex())
            return os.readlink(self.folder / "identity")


def _scorecard(value: dict[str, Any]) -> Scorecard | None:
    is_usable = value.get("v") == VERSION and Scorecard.__required_keys__ <= value.keys()
    return cast(Scorecard, value) if is_usable else None
