"""Operations on stored chats, for any chat store and any surface. Each returns plain JSON."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from bos.core import (
    SUBCHAT,
    BosError,
    ChatInfo,
    ChatRecord,
    ConfigError,
    Request,
    Services,
    did_you_mean,
    requests_in,
    run_in_thread,
    state_in,
    total_usage,
)
from bos.core.approval import GRANTS
from bos.core.formats import NewerFormat
from bos.sdk.transcripts import NOTE, messages_of, turns_of

_TITLE_CHARACTERS = 200
_EXCERPT_MARGIN = 40
_SUGGESTED_FROM = 1000


def new_chat_id() -> str:
    """An unused id that sorts by time."""
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"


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
    return describe_chat(services, chat_id, await _read(services, chat_id), cost=cost)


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
    return {"chat_id": chat_id, "records": list(await _read(services, chat_id))}


async def search_chats(
    services: Services, text: str, *, limit: int | None = 20, subagents: bool = False
) -> list[dict[str, Any]]:
    """The messages and tool calls that hold `text`, in any case; those of the newest chats first."""
    if not text.strip():
        raise ConfigError("There is nothing to search for. Give some text.")
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    hits: list[dict[str, Any]] = []
    for chat in await find_chats(services, subagents=subagents):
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
    if not new_id or SUBCHAT in new_id:
        raise ConfigError(f"A chat's id cannot be empty or hold {SUBCHAT!r}, which marks a subagent's. Choose another.")
    turns = turns_of(await _read(services, chat_id))
    if turn is not None and not 1 <= turn <= len(turns):
        raise ConfigError(f"Chat {chat_id!r} has no turn {turn}. Choose from 1 to {len(turns)}.")
    async with _holding(services, new_id):
        if await services.chat_store.read(new_id):
            raise ConfigError(f"There is already a chat {new_id!r}. Choose another id.")
        await services.chat_store.append(new_id, [_unapproved(record) for each in turns[:turn] for record in each])
    return {"chat_id": new_id, "forked_from": chat_id, "turns": len(turns[:turn])}


async def delete_chat(services: Services, chat_id: str) -> dict[str, Any]:
    """Remove a chat, its subagents' chats, and what extensions keep about them. It waits for a running turn."""
    await require_chat(services, chat_id)
    async with _holding(services, chat_id):
        children = sorted(chat.chat_id for chat in await find_chats(services, prefix=chat_id + SUBCHAT))
        for child in children:  # first, so that an interruption leaves none without its parent
            async with _holding(services, child):
                await services.erase_chat(child)
        await services.erase_chat(chat_id)
    return {"deleted": [chat_id, *children]}


async def change_state(services: Services, chat_id: str, key: str, change: Callable[[Any], Any]) -> Any:
    """Between turns, replace a value that a turn would save with `save_state`. `change` gets it, or None."""
    async with _holding(services, chat_id):
        value = change(state_in(await _read(services, chat_id)).get(key))
        await _join_last_turn(services, chat_id, {"role": "system", "content": ""}, {"state": {key: value}})
    return value


@contextlib.asynccontextmanager
async def adding_turn(
    services: Services, chat_id: str, prompt: str, answer: str, metadata: Mapping[str, Any]
) -> AsyncIterator[str]:
    """Store a turn that ran elsewhere, if the block succeeds. It gets the turn's id, and no other turn runs meanwhile.

    The chat may be new. `metadata` is stored with the prompt.
    """
    async with _holding(services, chat_id):
        records, turn_id = await services.chat_store.read(chat_id), os.urandom(8).hex()
        last = records[-1]["metadata"].get("chat_revision") if records else 0
        revision = last + 1 if isinstance(last, int) else 1
        yield turn_id
        added: list[ChatRecord] = [
            {
                "llm_message": {"role": role, "content": services.secrets.redact(text)},
                "created_at": datetime.now(UTC).isoformat(),
                "turn_id": turn_id,
                "is_summary": False,
                "metadata": {"agent": metadata.get("agent"), **more, "chat_revision": revision},
            }
            for role, text, more in (("user", prompt, metadata), ("assistant", answer, {}))
        ]
        await services.chat_store.append(chat_id, added)


async def charge_chat(services: Services, chat_id: str, requests: Sequence[Request]) -> None:
    """Count requests that were made elsewhere in a stored chat's totals, and so against its budget."""
    async with _holding(services, chat_id):
        spent = [request._asdict() for request in requests]
        await _join_last_turn(services, chat_id, {"role": "system", "content": ""}, {"spent": spent})


async def undo_turn(services: Services, chat_id: str | None = None, *, force: bool = False) -> dict[str, Any]:
    """Take back the file changes of the latest turn that has any: in one chat, or else in this workspace."""
    if not (keeper := services.registry.preferred("pep_checkpoints")):
        raise ConfigError("Undo needs an extension at pep_checkpoints, and none is loaded. See: boscli ext list")
    checkpoints = await services.registry.invoke(keeper.point, keeper.name)
    if chat_id is not None:
        await require_chat(services, chat_id)
    elif (chat_id := await run_in_thread(checkpoints.latest_chat, services.workspace)) is None:
        raise BosError("There is nothing to undo: no changes by WriteFile or EditFile are recorded for this workspace.")
    async with _holding(services, chat_id):
        files: dict[str, str] = await run_in_thread(checkpoints.undo, chat_id, force)
        if not files:
            raise BosError(
                f"There is nothing to undo: chat {chat_id!r} has no recorded changes by WriteFile or EditFile."
            )
        listing = "".join(f"\n- {path}: {outcome}" for path, outcome in files.items())
        text = f"[The user undid one turn's changes to these files. Do not redo them unless asked.]{listing}"
        # The user's role, since some servers refuse a system message that is not first.
        await _join_last_turn(services, chat_id, {"role": "user", "content": text}, {NOTE: True})
    return {"chat_id": chat_id, "files": files}


async def _read(services: Services, chat_id: str) -> Sequence[ChatRecord]:
    if not (records := await services.chat_store.read(chat_id)):
        await require_chat(services, chat_id)
    return records


async def require_chat(services: Services, chat_id: str) -> None:
    """Raise, with a suggestion, unless the store lists the chat. One whose records are all damaged counts."""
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


def _spending(services: Services, records: Sequence[ChatRecord], *, cost: bool) -> dict[str, Any]:
    requests = requests_in(records)
    usage = {"usage": total_usage(requests)}
    return {**usage, "cost": services.cost(requests) if requests else None} if cost else usage


@contextlib.asynccontextmanager
async def _holding(services: Services, chat_id: str) -> AsyncIterator[None]:
    """Keep turns out of a chat, as a turn does."""
    async with services.turns.hold(chat_id), getattr(services.chat_store, "lock", contextlib.nullcontext)(chat_id):
        yield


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


async def _join_last_turn(services: Services, chat_id: str, message: dict[str, Any], metadata: dict[str, Any]) -> None:
    if records := await services.chat_store.read(chat_id):
        note: ChatRecord = {
            "llm_message": message,
            "created_at": datetime.now(UTC).isoformat(),
            "turn_id": records[-1]["turn_id"],
            "is_summary": False,
            "metadata": {**metadata, "chat_revision": records[-1]["metadata"].get("chat_revision")},
        }
        await services.chat_store.append(chat_id, [note])
