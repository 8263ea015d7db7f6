"""Operations on stored chats, for any chat store and any surface. Each returns plain JSON."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from bos.core import (
    SUBCHAT,
    BosError,
    ChatRecord,
    ConfigError,
    Services,
    requests_in,
    run_in_thread,
    total_usage,
)
from bos.core.approval import GRANTS
from bos.core.formats import NewerFormat
from bos.sdk.between_turns import join_last_turn
from bos.sdk.chat_lookup import check_chat_id, find_chats, new_chat_id, read_chat, require_chat
from bos.sdk.transcripts import NOTE, messages_of, turns_of

_TITLE_CHARACTERS = 200
_EXCERPT_MARGIN = 40


async def list_chats(
    services: Services, *, limit: int | None = 20, subagents: bool = False, cost: bool = False
) -> list[dict[str, Any]]:
    """The newest chats first. Only those returned are read, and prices are loaded only for `cost`."""
    rows = []
    for chat in await find_chats(services, subagents=subagents, limit=limit):
        records = await _records_to_list(services, chat.chat_id)
        title = next((each["text"] for each in messages_of(records) if each["role"] == "user"), "")
        rows.append(
            {
                "chat_id": chat.chat_id,
                "updated_at": datetime.fromtimestamp(chat.updated_at, UTC).isoformat(),
                "title": title[:_TITLE_CHARACTERS],
                "turns": len(turns_of(records)),
                **_spending(services, records, cost=cost),
            }
        )
    return rows


async def show_chat(services: Services, chat_id: str, *, cost: bool = True) -> dict[str, Any]:
    """Every turn's messages, with tokens and price for each turn and in all."""
    return describe_chat(services, chat_id, await read_chat(services, chat_id), cost=cost)


def describe_chat(
    services: Services,
    chat_id: str,
    records: Sequence[ChatRecord],
    *,
    cost: bool = True,
    last: int | None = None,
    before: int | None = None,
) -> dict[str, Any]:
    """The totals are the whole chat's, also when only the `last` turns that are numbered below `before` are shown."""
    numbered = list(enumerate(turns_of(records), 1))[: None if before is None else before - 1]
    turns = [
        {"number": number, "messages": list(messages_of(_in_call_order(turn))), **_spending(services, turn, cost=cost)}
        for number, turn in numbered[0 if last is None else max(len(numbered) - last, 0) :]
    ]
    return {"chat_id": chat_id, "turns": turns, **_spending(services, records, cost=cost)}


def _in_call_order(records: Sequence[ChatRecord]) -> list[ChatRecord]:
    """Results are stored as they finish, and a client pairs them with their calls by position."""
    asked: dict[object, tuple[int, int]] = {}
    places = []
    for at, record in enumerate(records):
        message = record["llm_message"]
        if isinstance(calls := message.get("tool_calls"), list):
            asked = {str(each.get("id")): (at, n) for n, each in enumerate(calls, 1) if isinstance(each, dict)}
        places.append((asked.get(str(message.get("tool_call_id", "")), (at, 0)), at))
    return [records[at] for _, at in sorted(places)]


async def export_chat(services: Services, chat_id: str) -> dict[str, Any]:
    """The records as they are stored."""
    return {"chat_id": chat_id, "records": list(await read_chat(services, chat_id))}


async def search_chats(
    services: Services, text: str, *, limit: int | None = 20, subagents: bool = False
) -> list[dict[str, Any]]:
    """The messages and tool calls that hold `text`, in any case; those of the newest chats first."""
    if not text.strip():
        raise ConfigError("There is nothing to search for. Give some text.")
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    hits: list[dict[str, Any]] = []
    may_contain = getattr(services.chat_store, "may_contain", None)
    for chat in await find_chats(services, subagents=subagents):
        if may_contain and not await may_contain(chat.chat_id, text):
            continue
        for number, turn in enumerate(turns_of(await _records_to_list(services, chat.chat_id)), 1):
            for message in messages_of(turn):
                whole = "\n".join([message["text"], *(f"{c['name']} {c['arguments']}" for c in message["calls"])])
                if match := pattern.search(whole):
                    excerpt = whole[max(match.start() - _EXCERPT_MARGIN, 0) : match.end() + _EXCERPT_MARGIN].strip()
                    hits.append({"chat_id": chat.chat_id, "turn": number, "role": message["role"], "excerpt": excerpt})
        if limit is not None and len(hits) >= limit:
            break
    return hits[:limit]


async def fork_chat(
    services: Services, chat_id: str, new_id: str | None = None, *, turn: int | None = None
) -> dict[str, Any]:
    """Copy a chat, up to and with `turn` if that is given. The copy has none of its approvals."""
    new_id = new_chat_id() if new_id is None else new_id
    check_chat_id(new_id)
    turns = turns_of(await read_chat(services, chat_id))
    if turn is not None and not 1 <= turn <= len(turns):
        raise ConfigError(f"Chat {chat_id!r} has no turn {turn}. Choose from 1 to {len(turns)}.")
    async with services.holding_chat(new_id):
        if await services.chat_store.read(new_id):
            raise ConfigError(f"There is already a chat {new_id!r}. Choose another id.")
        await services.chat_store.append(new_id, [_unapproved(record) for each in turns[:turn] for record in each])
    return {"chat_id": new_id, "forked_from": chat_id, "turns": len(turns[:turn])}


async def delete_chat(services: Services, chat_id: str) -> dict[str, Any]:
    """Remove a chat, its subagents' chats, and what extensions keep about them. It waits for a running turn."""
    await require_chat(services, chat_id)
    async with services.holding_chat(chat_id):
        children = sorted(chat.chat_id for chat in await find_chats(services, prefix=chat_id + SUBCHAT))
        for child in children:  # first, so that an interruption leaves none without its parent
            async with services.holding_chat(child):
                await services.erase_chat(child)
        await services.erase_chat(chat_id)
    return {"deleted": [chat_id, *children]}


async def undo_turn(services: Services, chat_id: str | None = None, *, force: bool = False) -> dict[str, Any]:
    """Take back the file changes of the latest turn that has any: in one chat, or else in this workspace."""
    if not (keeper := services.registry.preferred("pep_checkpoints")):
        raise ConfigError("Undo needs an extension at pep_checkpoints, and none is loaded. See: boscli ext list")
    checkpoints = await services.registry.invoke(keeper.point, keeper.name)
    if chat_id is not None:
        await require_chat(services, chat_id)
    elif (chat_id := await run_in_thread(checkpoints.latest_chat, services.workspace)) is None:
        raise BosError("There is nothing to undo: no changes by WriteFile or EditFile are recorded for this workspace.")
    async with services.holding_chat(chat_id):
        files: dict[str, str] = await run_in_thread(checkpoints.undo, chat_id, force)
        if not files:
            raise BosError(
                f"There is nothing to undo: chat {chat_id!r} has no recorded changes by WriteFile or EditFile."
            )
        listing = "".join(f"\n- {path}: {outcome}" for path, outcome in files.items())
        text = f"[The user undid one turn's changes to these files. Do not redo them unless asked.]{listing}"
        # The user's role, since some servers refuse a system message that is not first.
        await join_last_turn(services, chat_id, {"role": "user", "content": text}, {NOTE: True})
    return {"chat_id": chat_id, "files": files}


def _spending(services: Services, records: Sequence[ChatRecord], *, cost: bool) -> dict[str, Any]:
    requests = requests_in(records)
    usage = {"usage": total_usage(requests)}
    return {**usage, "cost": services.cost(requests) if requests else None} if cost else usage


def _unapproved(record: ChatRecord) -> ChatRecord:
    if not isinstance(state := record["metadata"].get("state"), dict):
        return record
    kept = {key: value for key, value in state.items() if key != GRANTS}
    return {**record, "metadata": {**record["metadata"], "state": kept}}


async def _records_to_list(services: Services, chat_id: str) -> Sequence[ChatRecord]:
    """One chat that a newer BOS wrote must not hide the others."""
    try:
        return await services.chat_store.read(chat_id)
    except NewerFormat as error:
        services.registry.warn(str(error), fault=False)
        return []
