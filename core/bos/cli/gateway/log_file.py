"""`gateway.log`: all that the detached process and its children print. When full, it becomes `gateway.log.1`."""

import codecs
import contextlib
import io
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bos import posix

MAX_BYTES = 2 * 2**20


def _files(bos_dir: Path) -> tuple[Path, Path]:
    return bos_dir / "gateway.log.1", bos_dir / "gateway.log"


@contextlib.contextmanager
def capturing_output(bos_dir: Path) -> Iterator[None]:
    """Through a pipe, since a file that anyone may write to directly cannot be kept small."""
    bos_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    source, sink = os.pipe()
    _point_output_at(sink)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    copier = threading.Thread(target=_copy, args=(source, *_files(bos_dir)), daemon=True)
    copier.start()
    try:
        yield
    finally:
        _point_output_at(os.open(os.devnull, os.O_WRONLY))
        copier.join(1)  # a child may still hold the pipe


def _point_output_at(descriptor: int) -> None:
    for number, stream in (1, sys.stdout), (2, sys.stderr):
        stream.flush()
        os.dup2(descriptor, number)
    os.close(descriptor)


def _copy(source: int, older: Path, newer: Path) -> None:
    while data := os.read(source, 2**16):
        with contextlib.suppress(OSError):  # a full disk costs lines; a pipe left unread would stall the gateway
            if newer.exists() and newer.stat().st_size + len(data) > MAX_BYTES:
                newer.replace(older)
            with open(os.open(newer, os.O_WRONLY | os.O_APPEND | os.O_CREAT | posix.NO_FOLLOW, 0o600), "wb") as file:
                file.write(data)


def read_log(bos_dir: Path, lines: int, follow: bool) -> Iterator[str]:
    """The last lines, and with `follow` whatever comes after them."""
    older, newer = _files(bos_dir)
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    inode, position = None, 0

    def unread() -> bytes:
        nonlocal inode, position
        data = b""
        for path in older, newer:
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_ino == inode and status.st_size >= position:
                    data = b""  # an older file was read before this one
                    file.seek(position)
                data += file.read()
                reached = status.st_ino, file.tell()
        if data:
            inode, position = reached
        return data

    past = unread().splitlines(keepends=True)
    yield decode(b"".join(past[-lines:] if lines else ()))
    while follow:
        time.sleep(0.2)
        yield decode(unread())
