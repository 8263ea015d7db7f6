"""JSON Lines that several processes share. Locking needs POSIX."""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from bos import posix
from bos.core.errors import StoreError
from bos.core.files import open_regular, open_to_append, store_errors
from bos.core.releasing import LockedFile, release, sync_and_release
from bos.core.text import clean_json
from bos.core.threads import run_in_thread

T = TypeVar("T")

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
_TAIL_BYTES = 512
_INLINE_BYTES = 2**20
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class _Position(NamedTuple):
    """How far a file has been read, and what is needed to tell that it is still the same file."""

    inode: int = 0
    modified: int = 0
    size: int = 0
    offset: int = 0
    lines: int = 0
    tail: bytes = b""


class JsonlFile(Generic[T]):
    """A private file of JSON objects, one on each line. Each line is parsed once.

    `convert` turns an object into an item, or into None if it is not one. Change the file only inside `lock()`.
    """

    def __init__(self, path: str | Path, convert: Callable[[dict[str, Any]], T | None]) -> None:
        self.path = os.fspath(path)
        self._convert = convert
        self._items: list[T] = []
        self._position = _Position()
        self._held: int | None = None
        self._held_size = 0  # tracked, because each system call hands the interpreter to another thread
        self._changed = False
        self._needs_sync = False
        self._new_name = False

    @property
    def cached_bytes(self) -> int:
        return self._position.offset

    async def read(self) -> list[T]:
        """Every item, in a new list. It needs no lock, and a missing file is empty."""
        if self._held is not None and not self._held_size:
            return []
        continues, items = await self.read_new()
        self._items = self._items + items if continues else items
        return self._items.copy()

    async def read_new(self) -> tuple[bool, list[T]]:
        """Whether the file goes on from the last call, and its items since, or else all. Use this or `read`."""
        with store_errors("read", self.path):
            while True:
                known = self._position
                update = self._scan(known, _INLINE_BYTES) or await run_in_thread(self._scan, known, None)
                if update and self._position is known:  # else another reader got ahead during the wait
                    continues, items, self._position = update
                    return continues, items

    def append(self, values: Iterable[object], *, sync: bool = True) -> None:
        """Write all or none. They survive the process from now, and with `sync` a power cut once the lock ends."""
        assert self._held is not None, "append() needs the lock"
        data = b"".join(map(encode_line, values))
        with store_errors("write", self.path):
            size = self._held_size
            if size and not self._changed and posix.read_at(self._held, 1, size - 1) != b"\n":
                data = b"\n" + data  # keep a torn line from swallowing the new one
            written = 0
            try:
                while written < len(data):
                    written += os.write(self._held, data[written:])
            except OSError:
                os.ftruncate(self._held, size)
                raise
            self._held_size += written
            self._changed = True
            self._needs_sync |= sync

    def clear(self, *, sync: bool = True) -> None:
        """Remove every line. A file that is empty when the lock ends is deleted."""
        assert self._held is not None, "clear() needs the lock"
        with store_errors("write", self.path):
            os.ftruncate(self._held, 0)
        self._changed, self._held_size = True, 0
        self._needs_sync |= sync
        self._items, self._position = [], _Position()

    async def replace(self, values: Iterable[object]) -> None:
        """Atomically make `values` the whole file. It must be the last change before the lock ends."""
        assert self._held is not None, "replace() needs the lock"
        draft = JsonlFile(f"{self.path}.new", self._convert)
        async with draft.lock():
            draft.clear()
            draft.append(values)
        with store_errors("write", self.path):
            try:
                os.replace(draft.path, self.path)
            except FileNotFoundError:  # an empty draft has deleted itself
                self.clear()
        self._changed = self._needs_sync = self._new_name = True
        self._held_size = draft._held_size

    @contextlib.asynccontextmanager
    async def lock(self) -> AsyncIterator[None]:
        """Keep every other writer out, and make the changes durable at the end. The system frees a dead holder's."""
        with store_errors("write", self.path):
            # A thread that waits in flock() could not be cancelled.
            delay, waited = 0.002, 0.0
            while (locked := _try_lock(self.path)) is None:
                await asyncio.sleep(delay)
                if waited < _PATIENCE_SECONDS <= (waited := waited + delay):
                    logger.warning("Waiting for %s, which another process is using.", self.path)
                delay = min(delay * 2, 0.05)
        held, size = locked
        self._held, self._held_size, self._new_name = held, size, not size
        self._changed = self._needs_sync = False
        try:
            yield
        finally:
            self._held = None
            file = LockedFile(held, self.path, not self._held_size, self._new_name, size)
            with store_errors("write", self.path):
                if self._needs_sync:
                    await sync_and_release(file)
                else:
                    release(file)

    def _scan(self, known: _Position, max_bytes: int | None) -> tuple[bool, list[T], _Position] | None:
        """Whether the file continues from `known`, its unread items, and the new position. None if that is too much."""
        try:
            descriptor, now = open_regular(self.path, os.O_RDONLY)
        except FileNotFoundError:
            return False, [], _Position()
        with open(descriptor, "rb", buffering=0) as file:
            # Inode numbers are reused and clocks are coarse, so the last bytes that were read are compared too.
            continues = (
                now.st_ino == known.inode
                and (now.st_size > known.size or (now.st_size, now.st_mtime_ns) == (known.size, known.modified))
                and posix.read_at(descriptor, len(known.tail), known.offset - len(known.tail)) == known.tail
            )
            start = known if continues else _Position()
            if now.st_size == start.size:
                return continues, [], start
            if max_bytes is not None and now.st_size - start.offset > max_bytes:
                return None
            file.seek(start.offset)
            data = file.readall()
        *lines, last = data.split(b"\n")
        end = len(data)
        number = start.lines + len(lines)
        if decode_line(last) is None:
            end -= len(last)  # torn, or still being written: look again next time
        else:
            lines.append(last)
        position = _Position(
            inode=now.st_ino,
            modified=now.st_mtime_ns,
            size=start.offset + len(data),
            offset=start.offset + end,
            lines=number,
            tail=(start.tail + data[max(end - _TAIL_BYTES, 0) : end])[-_TAIL_BYTES:],
        )
        return continues, self._parse(lines, start.lines + 1), position

    def _parse(self, lines: list[bytes], first_number: int) -> list[T]:
        items, damaged = [], []
        for number, line in enumerate(lines, first_number):
            if (value := decode_line(line)) is not None and (item := self._convert(value)) is not None:
                items.append(item)
            elif line.decode("utf-8-sig", "replace").strip():
                damaged.append(number)
        if damaged:
            more = f" and {len(damaged) - 1} more" if damaged[1:] else ""
            logger.warning("%s: skipped damaged line %d%s. Repair or remove by hand.", self.path, damaged[0], more)
        return items


def encode_line(value: object) -> bytes:
    """Plain JSON as one line of UTF-8, with its newline. Lone surrogates are replaced."""
    try:
        return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
    except TypeError:  # a lone surrogate, an integer over 64 bits or very deep nesting
        try:
            return json.dumps(clean_json(value), separators=(",", ":")).encode() + b"\n"
        except (TypeError, ValueError, RecursionError) as error:
            raise StoreError(f"Only plain JSON can be stored: {error}.") from None


def decode_line(line: bytes) -> dict[str, Any] | None:
    """None unless the line is a JSON object."""
    if not line:
        return None
    try:
        # orjson would round an integer over 64 bits.
        value = None if b"0" * 19 in line.translate(_DIGITS_TO_ZERO) else orjson.loads(line)
    except ValueError:  # it also refuses a BOM, NaN and lone surrogates
        value = None
    if value is None:
        with contextlib.suppress(ValueError, RecursionError):
            value = clean_json(json.loads(line.decode("utf-8-sig")))
    return value if isinstance(value, dict) else None


def _try_lock(path: str) -> tuple[int, int] | None:
    """The locked descriptor and the file's size."""
    descriptor, opened = open_to_append(path)
    locked = None
    try:
        with contextlib.suppress(FileNotFoundError):  # the last holder may have deleted or replaced it
            if posix.lock(descriptor, wait=False) and os.path.samestat(opened, now := os.stat(path)):
                locked = descriptor, now.st_size
    finally:
        if not locked:
            os.close(descriptor)
    return locked
