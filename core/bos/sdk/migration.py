"""Copies chats from one store to another."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from bos.core import ChatRecord, ChatStore, ConfigError, Services, StoreError, clean_json, ep_chat_store

Outcome = Literal["copied", "present", "empty", "different"]


class StoreChoice(NamedTuple):
    name: str
    settings: Mapping[str, Any] = {}
    """They go over those of the store's `[exts]` table."""


async def migrate_chats(
    services: Services,
    source: StoreChoice,
    target: StoreChoice,
    *,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> dict[str, Any]:
    """Add to `target` the records that it lacks, and read them back. Run again, it goes on where it stopped.

    The result counts the chats that were `copied` or already `present`, and lists those that are `different` in the
    target or `empty` in the source. Neither of those is touched.
    """
    if source == target:
        raise ConfigError(f"The source and the target are both {source.name}. Name another store, or other settings.")
    outcomes: dict[str, list[str]] = {"copied": [], "present": [], "different": [], "empty": []}
    # The check reads through a store of its own, since the one that wrote may answer from its cache.
    async with _opened(services, source) as old, _opened(services, target) as new, _opened(services, target) as check:
        chats = sorted(await old.list_chats(), key=lambda chat: chat.updated_at)  # so that the newest stays the newest
        for done, (chat_id, _) in enumerate(chats, 1):
            records = clean_json(list(await old.read(chat_id)))
            outcome = await _copy(chat_id, records, new) if records else "empty"
            if outcome == "copied" and list(await check.read(chat_id))[: len(records)] != records:
                raise StoreError(
                    f"{target.name} did not give back chat {chat_id!r} as it was written, so the copying stopped. "
                    "The source is unchanged. Choose a store that keeps chats."
                )
            outcomes[outcome].append(chat_id)
            progress(done, len(chats))
    return {**outcomes, "copied": len(outcomes["copied"]), "present": len(outcomes["present"])}


async def _copy(chat_id: str, records: Sequence[ChatRecord], target: ChatStore) -> Outcome:
    async with getattr(target, "lock", contextlib.nullcontext)(chat_id):
        present = await target.read(chat_id)
        if any(ours != theirs for ours, theirs in zip(records, present, strict=False)):
            return "different"
        if missing := records[len(present) :]:
            await target.append(chat_id, missing)
    return "copied" if missing else "present"


@contextlib.asynccontextmanager
async def _opened(services: Services, choice: StoreChoice) -> AsyncIterator[ChatStore]:
    registry, location = services.registry, ("exts", ep_chat_store.name, choice.name)
    checked = registry.settings(registry.get(ep_chat_store.name, choice.name), choice.settings, location)
    settings = await registry.expander.in_settings(checked, ".".join(location))
    store = await registry.invoke(ep_chat_store.name, choice.name, **settings)
    try:
        yield store
    finally:
        if hasattr(store, "aclose"):
            await store.aclose()
