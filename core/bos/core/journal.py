"""A record of events that any number of processes add to without waiting for each other."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from bos import posix
from bos.core.files import is_at, open_regular, open_to_append, store_errors
from bos.core.jsonl import decode_line, encode_line


class Journal:
    """Private JSON Lines of bounded size: a full file becomes `<path>.1`, in place of the one before it.

    A line survives the process once `append` returns. Unlike a `JsonlFile`'s, it may not survive a power cut.
    """

    def __init__(self, path: str | os.PathLike[str], max_bytes: int) -> None:
        self.path = os.fspath(path)
        self._max_bytes = max_bytes
        self._read: dict[int, int] = {}

    def append(self, entry: Mapping[str, Any]) -> None:
        line = encode_line(entry)
        with store_errors("write", self.path):
            descriptor, status = open_to_append(self.path)
            try:
                if status.st_size and posix.read_at(descriptor, 1, status.st_size - 1) != b"\n":
                    line = b"\n" + line  # keep a torn line from swallowing this one
                os.write(descriptor, line)  # one call, so that the system keeps writers apart
                if status.st_size + len(line) > self._max_bytes:
                    self._rotate(descriptor)
            finally:
                os.close(descriptor)

    def _rotate(self, descriptor: int) -> None:
        # Of the writers that find it full, only one may move it, or the next would put a new file in its place.
        if posix.lock(descriptor, wait=False) and is_at(descriptor, self.path):
            os.replace(self.path, f"{self.path}.1")

    def unread(self) -> Iterator[dict[str, Any]]:
        """The entries that this object has not given yet, oldest first. Damaged lines are skipped."""
        read: dict[int, int] = {}
        chunks = []
        for path in (self.path, f"{self.path}.1"):  # in this order, a rotation in between hides nothing
            with store_errors("read", path), contextlib.suppress(FileNotFoundError):
                descriptor, status = open_regular(path, os.O_RDONLY)
                with open(descriptor, "rb") as file:
                    if status.st_ino not in read:
                        start = self._read.get(status.st_ino, 0)
                        start = file.seek(start if start <= status.st_size else 0)
                        data = file.read()
                        chunks.append(data[: data.rfind(b"\n") + 1])
                        read[status.st_ino] = start + len(chunks[-1])
        self._read = read
        return (entry for chunk in reversed(chunks) for line in chunk.split(b"\n") if (entry := decode_line(line)))
