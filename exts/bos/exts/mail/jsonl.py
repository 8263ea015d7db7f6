"""Mail as JSON Lines files, one for each address. A line is an envelope, or the acknowledgement of one."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from bos.core import Envelope, JsonlFile, StoreError, check_format, ep_mail_route, file_stem
from bos.exts.mail.queues import Queue, QueueRoute

_VERSION = 1
_SPARE_LINES = 64

T = TypeVar("T")
_Done: TypeAlias = asyncio.Future[None]


@ep_mail_route(name="JsonlMailRoute")
class JsonlMailRoute(QueueRoute):
    """Keeps mail on disk until it is acknowledged."""

    def __init__(self, bos_dir: Path, store_dir: Path = Path("mailboxes")) -> None:
        self._folder = Path(bos_dir, store_dir).absolute()
        # A queue that nobody has read or is writing to holds nothing that its file does not.
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()
        self._read: set[Queue] = set()

    async def receive(self, address: str) -> Envelope:
        self._read.add(self._queue(address))
        return await super().receive(address)

    def _queue(self, address: str) -> Queue:
        if (queue := self._queues.get(address)) is None:
            queue = self._queues[address] = _FileQueue(self._folder / f"{file_stem(address)}.jsonl")
        return queue


class _FileQueue(Queue):
    """Follows its file, which other processes may write too. What comes during one sync shares the next."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = JsonlFile(path, partial(_as_entry, path))
        self._turn = asyncio.Lock()  # so that nobody receives mail whose sync has not ended
        self._pending: dict[str, Envelope] = {}
        self._lines = 0
        self._delivered: dict[_Done, Envelope] = {}
        self._acknowledged: dict[_Done, str] = {}
        self._writer: asyncio.Task[None] | None = None

    async def put(self, envelope: Envelope) -> None:
        await self._record(self._delivered, envelope)

    async def acknowledge(self, envelope: Envelope) -> None:
        await self._record(self._acknowledged, envelope.id)

    async def _await_mail(self) -> None:
        async with self._turn:
            await self._catch_up()
        if not self._unread:
            await super()._await_mail()

    async def _catch_up(self) -> None:
        continues, entries = await self._file.read_new()
        received: set[str] = set()
        if not continues:
            received = self._pending.keys() - self._unread.keys()
            self._pending, self._lines = {}, 0
            self._unread.clear()
        self._lines += len(entries)
        for entry in entries:
            if isinstance(entry, str):
                self._forget(entry)
            else:
                self._pending[entry.id] = entry
                if entry.id not in received:
                    self._offer(entry)

    def _forget(self, envelope_id: str) -> None:
        self._pending.pop(envelope_id, None)
        self._unread.pop(envelope_id, None)

    async def _record(self, batch: dict[_Done, T], entry: T) -> None:
        done = asyncio.get_running_loop().create_future()
        batch[done] = entry
        # A task of its own, so that a sender who is cancelled does not take the others' mail with it.
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_batches())
        await done

    async def _write_batches(self) -> None:
        while self._acknowledged or self._delivered:
            async with self._turn:
                await self._write(self._acknowledged, self._remove)
                await self._write(self._delivered, self._add)

    async def _write(self, waiting: dict[_Done, T], change: Callable[[dict[_Done, T]], Awaitable[None]]) -> None:
        if not (batch := waiting.copy()):
            return
        waiting.clear()
        try:
            async with self._file.lock():
                await change(batch)
        except Exception as error:  # noqa: BLE001 - raised again in each caller
            for done in _unsettled(batch):
                done.set_exception(error)
        else:
            for done in _unsettled(batch):
                done.set_result(None)
        finally:
            for done in _unsettled(batch):
                done.cancel()

    async def _add(self, batch: dict[_Done, Envelope]) -> None:
        for done in _unsettled(batch):
            try:
                self._file.append([_as_line(batch[done])])
            except StoreError as error:  # content that cannot be stored fails only its own sender
                done.set_exception(error)
        self._arrival.set()

    async def _remove(self, batch: dict[_Done, str]) -> None:
        """It needs no sync: an acknowledgement that a power cut loses only makes its mail come again."""
        await self._catch_up()
        if not (removed := {each for each in batch.values() if each in self._pending}):
            return
        if not (left := len(self._pending) - len(removed)):
            self._file.clear(sync=False)
        elif self._lines > 2 * left + _SPARE_LINES:
            await self._file.replace(_as_line(each) for each in self._pending.values() if each.id not in removed)
        else:
            self._file.append(({"v": _VERSION, "acknowledged": each} for each in removed), sync=False)
        for each in removed:
            self._forget(each)


def _unsettled(batch: Iterable[_Done]) -> list[_Done]:
    return [done for done in batch if not done.done()]


def _as_line(envelope: Envelope) -> dict[str, Any]:
    return {"v": _VERSION, **envelope._asdict()}


def _as_entry(path: Path, value: dict[str, Any]) -> Envelope | str | None:
    """An envelope, or the id of one that was acknowledged."""
    check_format(value, path, _VERSION)
    if isinstance(acknowledged := value.get("acknowledged"), str):
        return acknowledged
    if all(isinstance(value.get(key), str) for key in ("sender", "recipient", "id")):
        return Envelope(value["sender"], value["recipient"], value.get("content"), value.get("chat_id"), value["id"])
    return None
