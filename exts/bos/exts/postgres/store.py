"""Chats in PostgreSQL. A turn's lock is a row that names a live node, so it needs no connection of its own."""

import asyncio
import contextlib
import itertools
from collections import OrderedDict
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from bos.core import SUBCHAT, ChatInfo, ChatRecord, Services, StoreError, decode_line, encode_line
from bos.exts.postgres.database import Database, database_of
from bos.exts.postgres.presence import Presence, presence_of
from bos.exts.postgres.store_schema import SCHEMA
from bos.exts.postgres.values import KEY_BYTES, as_bytes, as_key, as_text, new_mark

_CACHED_CHATS = 512
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.005, 0.25
_LOCK = "%b::bytea, %b::int, %b::bigint"


class _Copy(NamedTuple):
    """What this node knows of a chat. Its list is never changed."""

    records: list[ChatRecord]
    last_write: int
    size: int

    def extended(self, start: int, last_write: int, lines: bytes) -> "_Copy":
        kept = self if start else _EMPTY
        if not lines:
            return kept
        added = [cast(ChatRecord, decode_line(line)) for line in lines.split(b"\n")]
        if None in added:
            raise StoreError("A row of bos_chat_records in PostgreSQL is not a JSON object. Repair it, or restore it.")
        return _Copy(kept.records + added, last_write, kept.size + len(lines))


_EMPTY = _Copy([], 0, 0)


@dataclass
class _Hold:
    chat_id: str
    lock: tuple[bytes, int, int]
    """The chat's key, the node, and the hold's number."""
    copy: _Copy
    in_order: asyncio.Lock = field(default_factory=asyncio.Lock)
    failure: StoreError | None = None
    """Why a tool's result could not be stored. Nothing may be stored after it."""

    def lost(self) -> StoreError:
        return StoreError(
            f"Another node took over chat {self.chat_id!r} while this one was cut off from PostgreSQL, so nothing "
            "more is stored from here. Read the chat before you send the message again."
        )


class PostgresChatStore:
    is_shared = True

    def __init__(self, services: Services, database: Database, numbers: "_HoldNumbers", cache_bytes: int) -> None:
        self._services = services
        self._database = database
        self._numbers = numbers
        self._holds: dict[str, _Hold] = {}
        self._late: dict[str, list[ChatRecord]] = {}
        """By chat: its last stored record, and then the results of tools that could not be stored."""
        self._changes: set[asyncio.Task[None]] = set()
        self._cache: OrderedDict[str, _Copy] = OrderedDict()
        self._cache_room = cache_bytes

    async def read(self, chat_id: str) -> Sequence[ChatRecord]:
        if hold := self._holds.get(chat_id):
            return list(hold.copy.records)
        known = self._cache.get(chat_id, _EMPTY)
        [news] = await self._database.query(
            "SELECT * FROM bos_read_chat(%b, %b::int, %b::bigint)",
            [as_key(chat_id), len(known.records), known.last_write],
        )
        self._remember(chat_id, copy := known.extended(*news))
        return list(copy.records)

    async def append(self, chat_id: str, records: Sequence[ChatRecord]) -> None:
        if records:
            async with self._writing(chat_id) as hold:
                await self._to_the_end(self._append(hold, list(records)))

    async def list_chats(self) -> Sequence[ChatInfo]:
        return await self.find_chats(prefix="", subagents=True, limit=None)

    async def find_chats(self, *, prefix: str, subagents: bool, limit: int | None) -> Sequence[ChatInfo]:
        begins = "key >= %(low)b AND key < %(high)b AND position(%(prefix)b IN name) = 1" if prefix else "true"
        low = as_bytes(prefix)[:KEY_BYTES]
        rows = await self._database.query(
            f"SELECT name, extract(epoch FROM updated_at)::float8 FROM bos_chats WHERE {begins} "
            "AND (%(subagents)b OR position(%(mark)b IN name) = 0) ORDER BY updated_at DESC LIMIT %(limit)s",
            {
                "low": low,
                "high": low + b"\xff" * 33,  # above any UTF-8 or digest that follows
                "prefix": as_bytes(prefix),
                "subagents": subagents,
                "mark": as_bytes(SUBCHAT),
                "limit": None if limit is None else min(limit, 2**62),
            },
        )
        return [ChatInfo(as_text(name), updated_at) for name, updated_at in rows]

    async def delete(self, chat_id: str) -> None:
        async with self._writing(chat_id) as hold:
            await self._to_the_end(self._delete(hold))

    @contextlib.asynccontextmanager
    async def lock(self, chat_id: str) -> AsyncIterator[_Hold]:
        key = as_key(chat_id)
        async with self._services.lock((self._database, key)):
            hold = _Hold(chat_id, (key, self._numbers.node, self._numbers.take()), self._cache.get(chat_id, _EMPTY))
            try:
                await self._take(hold)
                await self._store_late_results(hold)
                self._holds[chat_id] = hold
                yield hold
            finally:  # also after a cancelled wait, whose last try may have succeeded
                self._holds.pop(chat_id, None)
                await self._to_the_end(self._release(hold))

    async def aclose(self) -> None:
        if self._changes:
            await asyncio.wait(self._changes)

    def _writing(self, chat_id: str) -> contextlib.AbstractAsyncContextManager[_Hold]:
        """The lock of the turn in progress, or else one for this change alone."""
        hold = self._holds.get(chat_id)
        return contextlib.nullcontext(hold) if hold else self.lock(chat_id)

    async def _to_the_end(self, change: Coroutine[Any, Any, None]) -> None:
        """A cancelled turn still stores things, and so must know where its last write left the chat."""
        task = asyncio.create_task(change)
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)
        await asyncio.shield(task)

    async def _take(self, hold: _Hold) -> None:
        statement = f"SELECT * FROM bos_lock_chat({_LOCK}, %b::int, %b::bigint)"
        arguments, wait = [*hold.lock, len(hold.copy.records), hold.copy.last_write], _FIRST_WAIT_SECONDS
        while not (rows := await self._database.query(statement, arguments)):
            await asyncio.sleep(wait)
            wait = min(wait * 1.5, _LONGEST_WAIT_SECONDS)
        hold.copy = hold.copy.extended(*rows[0])

    async def _append(self, hold: _Hold, records: list[ChatRecord]) -> None:
        """A model can be asked again, but a tool must not run again: so its result is kept for the next holder."""
        lines = _as_lines(records)
        async with hold.in_order:
            try:
                if hold.failure:
                    raise hold.failure
                await self._write(hold, lines)
            except StoreError as error:
                if all(record["llm_message"].get("role") == "tool" for record in records):
                    hold.failure = error
                    self._late.setdefault(hold.chat_id, hold.copy.records[-1:]).extend(records)
                raise

    async def _store_late_results(self, hold: _Hold) -> None:
        """Unless the chat has moved on. They get one try, so that a record which is refused cannot block the chat."""
        late, stored = self._late.pop(hold.chat_id, []), hold.copy.records
        # A write that seemed to fail may have taken effect.
        if stored and stored[-1] in late and (missing := late[late.index(stored[-1]) + 1 :]):
            await self._write(hold, _as_lines(missing))

    async def _write(self, hold: _Hold, lines: bytes) -> None:
        length, write = len(hold.copy.records), new_mark()
        [(stored,)] = await self._database.query(
            f"SELECT bos_append_to_chat({_LOCK}, %b, %b::int, %b::bigint, %b)",
            [*hold.lock, as_bytes(hold.chat_id), length, write, lines],
        )
        if not stored:
            raise hold.lost()
        hold.copy = hold.copy.extended(length, write, lines)

    async def _delete(self, hold: _Hold) -> None:
        async with hold.in_order:
            [(deleted,)] = await self._database.query(f"SELECT bos_delete_chat({_LOCK})", hold.lock)
            if not deleted:
                raise hold.lost()
            hold.copy = _EMPTY

    async def _release(self, hold: _Hold) -> None:
        async with hold.in_order:
            self._remember(hold.chat_id, hold.copy)
            self._numbers.in_use.discard(hold.lock[2])
            try:
                await self._database.query(f"SELECT bos_unlock_chat({_LOCK})", hold.lock)
            except StoreError as error:  # the turn's records are stored, so it has not failed
                self._services.registry.warn(f"Other nodes wait for a chat until this one reconnects. {error}")

    def _remember(self, chat_id: str, copy: _Copy) -> None:
        """Make it the most recently used, and drop the least recently used until the cache fits."""
        self._cache_room += self._cache.pop(chat_id, _EMPTY).size - copy.size
        if copy.records:
            self._cache[chat_id] = copy
        while self._cache and (self._cache_room < 0 or len(self._cache) > _CACHED_CHATS):
            self._cache_room += self._cache.popitem(last=False)[1].size


def _as_lines(records: Sequence[ChatRecord]) -> bytes:
    return b"".join(map(encode_line, records))[:-1]


class _HoldNumbers:
    """Numbers a node's holds, so that those which ended during an outage can be freed after it."""

    def __init__(self, database: Database, presence: Presence) -> None:
        self._database = database
        self.node = presence.id
        self._counter = itertools.count()
        self.in_use: set[int] = set()
        presence.on_return.append(self._free_stale_locks)

    def take(self) -> int:
        self.in_use.add(number := next(self._counter))
        return number

    async def _free_stale_locks(self) -> None:
        await self._database.query(
            "DELETE FROM bos_chat_locks WHERE node = %s AND hold < %s AND hold <> ALL(%s::bigint[])",
            [self.node, next(self._counter), list(self.in_use)],
        )


async def open_store(services: Services, dsn: str, *, cache_bytes: int) -> PostgresChatStore:
    database = await database_of(services, dsn)
    presence = await presence_of(services, database)
    await database.migrate("chats", SCHEMA)
    numbers = await services.resource(
        (__name__, database), lambda: contextlib.nullcontext(_HoldNumbers(database, presence))
    )
    return PostgresChatStore(services, database, numbers, cache_bytes)
