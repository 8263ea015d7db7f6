"""Captures and their scorecards: private files on this machine. What is not async blocks."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any, cast

from bos.core import (
    ConfigError,
    JsonlFile,
    Services,
    StoreError,
    check_format,
    decode_line,
    run_in_thread,
    store_errors,
)
from bos.exts.evaluation.shadow.captures import DAY, CaptureFiles, id_in, time_in, unlink
from bos.exts.evaluation.shadow.formats import VERSION, Capture, Scorecard

SWEEP_SECONDS = 3600
_SCORECARDS = re.compile(r"[0-9a-f]{16}\.jsonl")


class NotFound(ConfigError):
    """No capture or replay has that id."""


class Store:
    def __init__(self, services: Services) -> None:
        self.folder = services.bos_dir / "shadow"
        self._files = CaptureFiles(self.folder / "captures")
        self.add, self.names, self.has = self._files.add, self._files.names, self._files.has
        self._scorecards = str(self.folder / "scorecards")
        self._warn = services.registry.warn

    def name_of(self, capture_id: str) -> str:
        if name := self._files.name_of(capture_id):
            return name
        raise NotFound(f"There is no capture {capture_id[:80]!r}. See: boscli eval shadow list")

    def read(self, name: str) -> Capture | None:
        """None if it is gone; or unusable, which gets a warning."""
        value = decode_line(line := self._files.line(name)) or {}
        if (value.get("v"), value.get("id")) == (VERSION, id_in(name)) and Capture.__required_keys__ <= value.keys():
            return cast(Capture, value)
        if line:
            remedy = f"Upgrade BOS, or run: boscli eval shadow delete {id_in(name)}"
            self._warn(f"A shadow capture is skipped: it is damaged, or from a newer BOS. {remedy}", fault=False)
        return None

    def require(self, name: str) -> Capture:
        if capture := self.read(name):
            return capture
        raise StoreError(f"The capture {id_in(name)} cannot be read. Run: boscli eval shadow delete {id_in(name)}")

    def captures(self, names: Iterable[str]) -> Iterator[Capture]:
        return filter(None, map(self.read, names))

    def ids_with_scorecards(self) -> set[str]:
        with store_errors("read", self._scorecards), contextlib.suppress(FileNotFoundError):
            return {id_in(name) for name in os.listdir(self._scorecards) if _SCORECARDS.fullmatch(name)}
        return set()

    def scorecard_file(self, capture_id: str) -> JsonlFile[Scorecard]:
        """Its lock is held while the capture is replayed."""
        path = f"{self._scorecards}/{capture_id}.jsonl"
        return JsonlFile(path, lambda value: _scorecard(value, path))

    async def scorecards(self, capture_id: str) -> list[Scorecard]:
        """The newest of each variant."""
        return list({card["id"]: card for card in await self.scorecard_file(capture_id).read()}.values())

    async def delete(self, given_id: str) -> None:
        """A capture with its scorecards; or, by `<capture id>.<variant>`, one replay's."""
        name = await run_in_thread(self.name_of, id_in(given_id) or given_id)
        if given_id == id_in(name):
            await run_in_thread(self.remove, [name])
            return
        async with (file := self.scorecard_file(id_in(name))).lock():
            cards = await file.read()
            if all(card["id"] != given_id for card in cards):
                raise NotFound(f"There is no replay {given_id[:100]!r}. See: boscli eval shadow show {id_in(name)}")
            await file.replace(card for card in cards if card["id"] != given_id)

    def remove(self, names: list[str]) -> int:
        self._files.remove(names)  # first, so that a replay that is under way cannot leave a scorecard behind
        for capture_id in map(id_in, names):
            unlink(f"{self._scorecards}/{capture_id}.jsonl")
        return len(names)

    def purge(self, retention_days: float) -> int:
        oldest = time.time() - retention_days * DAY
        self._files.remove(old := [name for name in self.names() if time_in(name) <= oldest])
        self._files.remove_empty_days()
        for capture_id in self.ids_with_scorecards():
            if time_in(capture_id) <= oldest:
                unlink(f"{self._scorecards}/{capture_id}.jsonl")
        return len(old)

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
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):  # a link is made with its content, or not at all
                (self.folder / "identity").symlink_to(os.urandom(6).hex())
            return os.readlink(self.folder / "identity")


def _scorecard(value: dict[str, Any], path: str) -> Scorecard | None:
    check_format(value, path, VERSION)
    is_usable = value.get("v") == VERSION and Scorecard.__required_keys__ <= value.keys()
    return cast(Scorecard, value) if is_usable else None
