"""One page of a text file, in bounded time and memory."""

import codecs
import contextlib
import itertools
import os
import stat
import time
from typing import BinaryIO

from bos import posix
from bos.core import ConfigError, Secrets, ToolError, did_you_mean

_SMALLEST_PAGE = 100
_BLOCK_BYTES = 2**18
_SKIP_SECONDS = 10


def read_page(
    path: str, name: str, *, line_offset: int, limit: int, byte_offset: int, page_bytes: int, secrets: Secrets
) -> str:
    """Up to `limit` lines of the file at the real `path`, then how to read on. Messages call the file `name`."""
    if min(line_offset, byte_offset) < 0 or limit < 1:
        raise ToolError("line_offset and byte_offset must be 0 or more, and limit 1 or more.")
    if page_bytes < _SMALLEST_PAGE:
        raise ConfigError(f"exts.ep_tool.ReadFile.page_bytes must be {_SMALLEST_PAGE} or more.")
    try:
        with open_regular(path, name) as file:
            head = file.read(4096)
            refuse_binary(head, name)
            bom = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
            size = file.seek(0, os.SEEK_END)
            file.seek(max(min(byte_offset, size), bom))
            skipped = _skip_lines(file, line_offset)
            start = file.tell()
            before = file.read(start - file.seek(max(start - Secrets.MAX_LENGTH, 0)))
            onwards = file.read(page_bytes + Secrets.MAX_LENGTH)
            data = onwards[: page_bytes + 1]
    except FileNotFoundError:
        raise missing_file(path, name) from None
    except OSError as error:
        raise ToolError(f"Cannot read {name[:200]}: {error.strerror}.") from None
    if not data:
        if len(head) == bom:
            return "[The file is empty.]"
        return f"[Past the end: the file has {f'{size} bytes' if byte_offset else f'{skipped} lines'}.]"

    page = data[: _page_end(data, limit, page_bytes)]
    refuse_binary(page, name)
    parts = before, page, onwards[len(page) :]
    text = secrets.redact_excerpt(*(part.decode(errors="replace").replace("\r\n", "\n") for part in parts))
    notes = []
    if text.count("\ufffd") > page.count("\ufffd".encode()):
        notes.append("[Bytes that are not UTF-8 are shown as \ufffd.]")
    if len(page) < len(data):
        if page.endswith(b"\n") and not byte_offset:
            end = line_offset + page.count(b"\n")
            notes.append(f"[Cut after line {end}. Read on with line_offset={end}.]")
        else:
            end = start + len(page)
            notes.append(f"[Cut at byte {end} of {size}. Read on with byte_offset={end}, line_offset=0.]")
    return "\n".join([text.removesuffix("\n"), *notes]) if notes else text


def open_regular(path: str, name: str) -> BinaryIO:
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{name} is a folder. List it with GlobSearch.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{name} is a pipe, socket or device, not a regular file.")
    # The flags hold if a link or a pipe has taken the file's place since it was checked.
    return open(path, "rb", opener=lambda path, flags: os.open(path, flags | posix.NO_FOLLOW | posix.NO_WAIT))


def refuse_binary(data: bytes, name: str) -> None:
    if b"\0" in data:
        raise ToolError(f"{name} holds binary data. Only UTF-8 text can be read.")


def _skip_lines(file: BinaryIO, count: int) -> int:
    """Move past `count` lines, or to the end, and return how many lines that was."""
    deadline = time.monotonic() + _SKIP_SECONDS
    left, unfinished = count, False
    while left and (block := file.read(_BLOCK_BYTES)):
        if (found := block.count(b"\n")) >= left:
            file.seek(-len(block.split(b"\n", left)[-1]), os.SEEK_CUR)
            return count
        left -= found
        unfinished = not block.endswith(b"\n")
        if time.monotonic() > deadline:
            raise ToolError(
                f"That line is too far to reach. Read on with byte_offset={file.tell()}, line_offset={left}."
            )
    return count - left + unfinished


def _page_end(data: bytes, limit: int, page_bytes: int) -> int:
    """After `limit` lines; else after the last whole line that fits; else between two characters."""
    *lines, rest = data[:page_bytes].split(b"\n", min(limit, page_bytes))
    if len(lines) < limit and len(data) <= page_bytes:
        return len(data)
    if lines:
        return min(len(data), page_bytes) - len(rest)
    end = page_bytes
    while end > page_bytes - 3 and (data[end] & 0xC0 == 0x80 or data[end - 1 : end + 1] == b"\r\n"):
        end -= 1
    return end


def missing_file(path: str, name: str) -> ToolError:
    folder, wanted = os.path.split(path)
    hint = ""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        hint = did_you_mean(wanted, (entry.name for entry in itertools.islice(entries, 2000)), list_choices=False)
    return ToolError(f"{name} does not exist.{hint or ' Check the path.'}")
