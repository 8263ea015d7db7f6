"""Tool output that is too long for the model is kept in files, where the agent can read on."""

import contextlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

MAX_RESULT_CHARACTERS = 40_000
_KEPT_SECONDS = 7 * 86400
_KEPT_BYTES = 2**30
_MENTION = re.compile(r"/([0-9a-f]{16}\.txt), byte_offset=")


class Outputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def new_file(self) -> TextIO:
        """A private file, open for writing; its `name` is its path. Old files make room for it."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(OSError):  # another process is doing the same
            room, oldest = _KEPT_BYTES, time.time() - _KEPT_SECONDS
            for status, path in sorted(
                ((p.stat(), p) for p in self.folder.glob("*.txt")), key=lambda e: -e[0].st_mtime
            ):
                if (room := room - status.st_size) < 0 or status.st_mtime < oldest:
                    path.unlink()
        path = self.folder / f"{os.urandom(8).hex()}.txt"
        return open(path, "x", encoding="utf-8", newline="", opener=lambda name, flags: os.open(name, flags, 0o600))

    def forget(self, results: Iterable[str]) -> None:
        """Remove the files that these tool results point to."""
        for name in {name for result in results for name in _MENTION.findall(result)}:
            (self.folder / name).unlink(missing_ok=True)

    def shorten(self, text: str) -> str:
        """The start and the end of a long text, with where the whole of it is. It blocks."""
        half = MAX_RESULT_CHARACTERS // 2 - 200
        head, tail = text[:half], text[-half:]
        try:
            with self.new_file() as file:
                file.write(text)
            read_on = f"Read on with ReadFile: path={file.name}, byte_offset={len(head.encode())}"
        except OSError as error:
            read_on = f"They could not be saved ({error.strerror}), so ask for less"
        return f"{head}\n[{len(text) - 2 * half:,} characters left out. {read_on}.]\n{tail}"
