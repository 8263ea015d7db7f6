"""Which file in a folder holds which chat."""

import contextlib
import os
import re
import stat
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bos.core import ChatInfo, JsonlFile, file_stem, run_in_thread, store_errors

SUFFIX = ".jsonl"
_HASHED = re.compile(r"~[0-9a-f]{32}\Z")


class ChatFolder:
    def __init__(self, path: Path) -> None:
        self._prefix = os.path.join(path, "")

    def find(self, chat_id: str) -> str:
        """The path of the chat's file, which need not exist."""
        usual = file_stem(chat_id)
        if self._has(usual):
            return self._path(usual)
        # Other programs name the file after the id as it is.
        if chat_id != usual and "/" not in chat_id and _id_in_name(chat_id) == chat_id and self._has(chat_id):
            return self._path(chat_id)
        # Where case is ignored, such a file can take the usual name of another chat.
        spare = self._path(file_stem(chat_id, hashed=True))
        taken = os.path.exists(self._path(usual)) and not self._has(usual)
        return spare if taken or os.path.exists(spare) else self._path(usual)

    async def label(self, path: str, chat_id: str) -> None:
        """Record the id beside a file whose name does not give it."""
        if (label := _label(path)) and not await label.read():
            async with label.lock():
                # Escaped, so that even an id with a lone surrogate comes back as it is.
                label.append([{"chat_id": chat_id.encode("unicode_escape").decode()}])

    async def remove_label(self, path: str) -> None:
        if label := _label(path):
            async with label.lock():
                label.clear()

    async def list_chats(self, prefix: str = "") -> list[ChatInfo]:
        chats = []
        for name, modified in await run_in_thread(self._list_files, prefix):
            if (chat_id := _id_in_name(name.removesuffix(SUFFIX))) is not None:
                chats.append(ChatInfo(chat_id, modified))
            elif (label := _label(self._prefix + name)) and (ids := await label.read()):
                chats.append(ChatInfo(ids[0], modified))
        return [chat for chat in chats if chat.chat_id.startswith(prefix)] if prefix else chats

    def _list_files(self, prefix: str) -> list[tuple[str, float]]:
        """Names are cheap to list and times are not, so a file whose name rules it out is not looked at."""
        starts = prefix, file_stem(prefix, hashed=True).rpartition("~")[0]  # what even a hashed name keeps of an id
        folder, names, files = self._prefix, [], []
        with store_errors("list", folder), contextlib.suppress(FileNotFoundError):
            names = [name for name in os.listdir(folder) if name.startswith(starts) and name.endswith(SUFFIX)]
        for name in names:
            try:
                status = os.stat(folder + name)
            except OSError:  # deleted a moment ago, or a broken link
                continue
            if stat.S_ISREG(status.st_mode) and status.st_size:
                files.append((name, status.st_mtime))
        return files

    def _path(self, stem: str) -> str:
        return self._prefix + stem + SUFFIX

    def _has(self, stem: str) -> bool:
        """Whether there is a file with this very spelling."""
        if not os.path.exists(self._path(stem)):
            return False
        ignores_case = os.path.exists(self._prefix + stem + SUFFIX.upper())
        return not ignores_case or stem + SUFFIX in os.listdir(self._prefix)


def _id_in_name(stem: str) -> str | None:
    if "~" in stem and _HASHED.search(stem):
        return None
    if "%" in stem:
        with contextlib.suppress(UnicodeDecodeError):
            if file_stem(decoded := unquote(stem, errors="surrogatepass")) == stem:
                return decoded
    return stem


def _label(path: str) -> JsonlFile[str] | None:
    stem = path.removesuffix(SUFFIX)
    return JsonlFile(f"{stem}.id", _id_in_label) if _HASHED.search(stem) else None


def _id_in_label(value: dict[str, Any]) -> str | None:
    escaped = value.get("chat_id")
    return escaped.encode().decode("unicode_escape", "replace") if isinstance(escaped, str) else None
