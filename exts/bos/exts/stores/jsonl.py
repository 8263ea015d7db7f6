"""Chats as JSON Lines files, one for each chat."""

import contextlib
import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from bos.core import SUBCHAT, ChatInfo, ChatRecord, JsonlFile, check_format, ep_chat_store
from bos.exts.stores.chat_folder import ChatFolder
from bos.exts.stores.sieve import may_contain

_UNKNOWN_TIME = "1970-01-01T00:00:00+00:00"
_CACHED_CHATS = 512  # small chats are quick to read again, and would pile up


@ep_chat_store(name="JsonlChatStore")
class JsonlChatStore:
    """Keeps each chat in a JSON Lines file that several processes can share."""

    def __init__(self, bos_dir: Path, store_dir: Path = Path("messages"), cache_bytes: int = 32 * 2**20) -> None:
        self._folder = ChatFolder(Path(bos_dir, store_dir).absolute())
        self._locked: dict[str, JsonlFile[ChatRecord]] = {}
        self._cache: OrderedDict[str, tuple[JsonlFile[ChatRecord], int]] = OrderedDict()
        self._cache_room = cache_bytes

    async def read(self, chat_id: str) -> Sequence[ChatRecord]:
        file = self._file(chat_id)
        records = await file.read()
        self._remember(chat_id, file)
        return records

    async def append(self, chat_id: str, records: Sequence[ChatRecord]) -> None:
        if records:
            async with self._writing(chat_id) as file:
                await self._folder.label(file.path, chat_id)
                file.append(records)

    async def list_chats(self) -> Sequence[ChatInfo]:
        return await self._folder.list_chats()

    async def find_chats(self, *, prefix: str, subagents: bool, limit: int | None) -> Sequence[ChatInfo]:
        chats = [each for each in await self._folder.list_chats(prefix) if subagents or SUBCHAT not in each.chat_id]
        return sorted(chats, key=lambda chat: chat.updated_at, reverse=True)[:limit]

    async def may_contain(self, chat_id: str, text: str) -> bool:
        return may_contain(self._folder.find(chat_id), text)

    async def delete(self, chat_id: str) -> None:
        if os.path.exists(self._file(chat_id).path):
            async with self._writing(chat_id) as file:
                file.clear()
                await self._folder.remove_label(file.path)

    @contextlib.asynccontextmanager
    async def lock(self, chat_id: str) -> AsyncIterator[JsonlFile[ChatRecord]]:
        file = self._file(chat_id)
        async with file.lock():
            self._locked[chat_id] = file
            try:
                yield file
            finally:
                del self._locked[chat_id]

    def _writing(self, chat_id: str) -> contextlib.AbstractAsyncContextManager[JsonlFile[ChatRecord]]:
        """The lock of the turn in progress, or else one for this change alone."""
        file = self._locked.get(chat_id)
        return contextlib.nullcontext(file) if file else self.lock(chat_id)

    def _file(self, chat_id: str) -> JsonlFile[ChatRecord]:
        if file := self._locked.get(chat_id):
            return file
        path = self._folder.find(chat_id)
        cached = self._cache.get(chat_id)
        return cached[0] if cached and cached[0].path == path else JsonlFile(path, partial(_as_record, path))

    def _remember(self, chat_id: str, file: JsonlFile[ChatRecord]) -> None:
        """Make it the most recently used, and drop the least recently used until the cache fits."""
        if old := self._cache.pop(chat_id, None):
            self._cache_room += old[1]
        cost = file.cached_bytes
        self._cache[chat_id] = file, cost
        self._cache_room -= cost
        while self._cache and (self._cache_room < 0 or len(self._cache) > _CACHED_CHATS):
            self._cache_room += self._cache.popitem(last=False)[1][1]


def _as_record(path: str, value: dict[str, Any]) -> ChatRecord | None:
    if "v" in value:  # version 1 is the published shape, which has none
        check_format(value, path)
    message = value.get("llm_message")
    if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
        return None
    if not isinstance(value.get("created_at"), str):
        value["created_at"] = _UNKNOWN_TIME
    if not isinstance(value.get("turn_id"), str):
        value["turn_id"] = None
    if not isinstance(value.get("metadata"), dict):
        value["metadata"] = {}
    value["is_summary"] = value.get("is_summary") is True
    return cast(ChatRecord, value)
