"""The captures on disk. Everything here blocks.

A turn only appends: on ext4, soon after many deletions, making a file costs a third of a turn. Each day has a `.jsonl`
of captures and an `.index` of their names, `<id>.<chat tag>.<offset>.<size>`. An id starts with its time. A deleted
capture is overwritten with spaces, which moves no other; the space comes back when its day has no capture left.
"""

import contextlib
import errno
import hashlib
import os
import random
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from bos import posix
from bos.core import store_errors

DAY = 86400
_TIME_DIGITS = 11
_NAME = re.compile(rb"^[0-9a-f]{16}\.[0-9a-f]{32}\.\d{1,15}\.\d{1,9}$", re.MULTILINE)
_HEAD_BYTES = 64
"""A capture's id is within these."""


def new_id(now: float) -> str:
    return f"{int(now * 1000):0{_TIME_DIGITS}x}{random.getrandbits(20):05x}"


def id_in(name: str) -> str:
    return name.partition(".")[0]


def time_in(name: str) -> float:
    return int(name[:_TIME_DIGITS], 16) / 1000


def _day_of(name: str) -> int:
    return int(time_in(name) // DAY)


def _span_of(name: str) -> tuple[int, int]:
    _, _, offset, size = name.split(".")
    return int(offset), int(size)


@lru_cache(256)
def _tag(chat_id: str) -> str:
    return hashlib.sha256(chat_id.encode(errors="backslashreplace")).hexdigest()[:32]


def unlink(path: str) -> None:
    with store_errors("remove", path), contextlib.suppress(FileNotFoundError):
        os.unlink(path)


class CaptureFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)

    def add(self, capture_id: str, chat_id: str, line: bytes) -> None:
        stem = f"{self._folder}/{_day_of(capture_id)}"
        with store_errors("write", stem):
            offset = self._append(f"{stem}.jsonl", line)
            try:
                # The first newline keeps a torn line from swallowing this one.
                self._append(f"{stem}.index", f"\n{capture_id}.{_tag(chat_id)}.{offset}.{len(line)}\n".encode())
            except OSError:
                _blank(f"{stem}.jsonl", [(offset, len(line))])
                raise

    def _append(self, path: str, data: bytes) -> int:
        """Returns where it went. One call writes it, so that the system keeps writers apart."""
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        try:
            descriptor = os.open(path, flags, 0o600)
        except FileNotFoundError:
            for folder in (os.path.dirname(self._folder), self._folder):
                os.makedirs(folder, 0o700, exist_ok=True)
            descriptor = os.open(path, flags, 0o600)
        try:
            written = os.write(descriptor, data)
            offset = os.lseek(descriptor, 0, os.SEEK_CUR) - written
        finally:
            os.close(descriptor)
        if written < len(data):
            _blank(path, [(offset, written)])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return offset

    def names(self, chat_id: str | None = None, since: float = 0) -> list[str]:
        """Newest first. Days that ended before `since` are skipped."""
        mark = b"" if chat_id is None else f".{_tag(chat_id)}.".encode()
        indexes = (self._index(day) for day in self._days() if day >= since // DAY)
        found = (name for index in indexes if mark in index for name in _NAME.findall(index) if mark in name)
        return sorted(map(bytes.decode, found), reverse=True)

    def name_of(self, capture_id: str) -> str | None:
        """Only the index of its day is read."""
        if not re.fullmatch("[0-9a-f]{16}", capture_id):
            return None
        return next((name for name, _ in self._entries(_day_of(capture_id)) if name.startswith(capture_id)), None)

    def _days(self) -> set[int]:
        with store_errors("read", self._folder), contextlib.suppress(FileNotFoundError):
            return {int(stem) for stem in map(id_in, os.listdir(self._folder)) if stem.isdecimal()}
        return set()

    def _index(self, day: int) -> bytes:
        path = Path(self._folder, f"{day}.index")
        with store_errors("read", path), contextlib.suppress(FileNotFoundError):
            return path.read_bytes()
        return b""

    def line(self, name: str, limit: int | None = None) -> bytes:
        """Empty if the capture is deleted."""
        path, (offset, size) = f"{self._folder}/{_day_of(name)}.jsonl", _span_of(name)
        with store_errors("read", path), contextlib.suppress(FileNotFoundError), open(path, "rb", 0) as file:
            return posix.read_at(file.fileno(), min(size, limit or size), offset).strip()
        return b""

    def has(self, name: str) -> bool:
        return id_in(name).encode() in self.line(name, _HEAD_BYTES)

    def remove(self, names: list[str]) -> None:
        for day, group in groupby(sorted(names), _day_of):
            doomed, stem = set(group), f"{self._folder}/{day}"
            entries = list(self._entries(day))
            if self._is_over(day) and all(name in doomed for name, _ in entries):
                self._remove_day(day)
                continue
            with store_errors("write", stem), contextlib.suppress(FileNotFoundError):
                _blank(f"{stem}.jsonl", [_span_of(name) for name in doomed if self.has(name)])
            with store_errors("write", stem), contextlib.suppress(FileNotFoundError):
                _blank(f"{stem}.index", [(at, len(name) + 1) for name, at in entries if name in doomed])

    def remove_empty_days(self) -> None:
        for day in self._days():
            if self._is_over(day) and not any(self._entries(day)):
                self._remove_day(day)

    def _entries(self, day: int) -> Iterator[tuple[str, int]]:
        return ((found[0].decode(), found.start()) for found in _NAME.finditer(self._index(day)))

    def _is_over(self, day: int) -> bool:
        """Whether nobody appends to its files any more."""
        return (day + 1) * DAY + 60 < time.time()

    def _remove_day(self, day: int) -> None:
        for suffix in ("jsonl", "index"):
            unlink(f"{self._folder}/{day}.{suffix}")


def _blank(path: str, spans: list[tuple[int, int]]) -> None:
    with open(path, "r+b", 0) as file:
        for offset, size in spans:
            posix.write_at(file.fileno(), b"\n".rjust(size)[:size], offset)
