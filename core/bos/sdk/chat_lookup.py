"""Finds a chat in any store, or an id for a new one."""

import os
from collections.abc import Sequence
from datetime import datetime

from bos.core import (
    SUBCHAT,
    ChatInfo,
    ChatRecord,
    ConfigError,
    Services,
    did_you_mean,
)

_MAX_CHAT_ID = 512
_SUGGESTED_FROM = 1000


def new_chat_id() -> str:
    """An unused id that sorts by time."""
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"


def check_chat_id(chat_id: str) -> None:
    """Raise `ConfigError` unless a client may give a chat this id."""
    if not 0 < len(chat_id) <= _MAX_CHAT_ID or SUBCHAT in chat_id:
        raise ConfigError(
            f"A chat's id has 1 to {_MAX_CHAT_ID} characters, and no {SUBCHAT!r}, which marks a subagent's. "
            "Choose another."
        )


async def read_chat(services: Services, chat_id: str) -> Sequence[ChatRecord]:
    if not (records := await services.chat_store.read(chat_id)):
        await _require_listed(services, chat_id)
    return records


async def require_chat(services: Services, chat_id: str) -> None:
    """Raise, with a suggestion, unless the store lists the chat. One whose records are all damaged counts."""
    await read_chat(services, chat_id)  # which mostly spares the listing of every chat


async def _require_listed(services: Services, chat_id: str) -> None:
    ids = [chat.chat_id for chat in await find_chats(services, prefix=chat_id)]
    if chat_id not in ids:
        if begun := [each for each in ids if SUBCHAT not in each.removeprefix(chat_id)]:
            hint = f" Did you mean {begun[0]!r}?"
        else:
            newest = await find_chats(services, limit=_SUGGESTED_FROM)
            hint = did_you_mean(chat_id, (chat.chat_id for chat in newest), list_choices=False)
        raise ConfigError(f"There is no chat {chat_id!r}.{hint or ' List them with: boscli chats list'}")


async def find_chats(
    services: Services, *, prefix: str = "", subagents: bool = True, limit: int | None = None
) -> list[ChatInfo]:
    """The chats whose ids start with `prefix`, newest first. A store with a method of this name need not list all."""
    if find := getattr(services.chat_store, "find_chats", None):
        return list(await find(prefix=prefix, subagents=subagents, limit=limit))
    chats = [
        chat
        for chat in await services.chat_store.list_chats()
        if chat.chat_id.startswith(prefix) and (subagents or SUBCHAT not in chat.chat_id)
    ]
    return sorted(chats, key=lambda chat: chat.updated_at, reverse=True)[:limit]
