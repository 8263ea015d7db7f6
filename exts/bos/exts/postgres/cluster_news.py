"""Broadcasts as NOTIFY. What gathers during one commit is the next batch, which is cut into notices that fit."""

import asyncio
import contextlib
import json
import os
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from bos.core import StoreError
from bos.exts.postgres.cancelling import end
from bos.exts.postgres.database import Database
from bos.exts.postgres.values import encoded

CHANNEL = "bos_news"
BUFFER_BYTES = 16 * 2**20
_CHUNK_BYTES = 7900  # a notice, with its header, must be under 8,000
_FLUSH_SECONDS = 2
_GAP = "null"


class _Buffer:
    """Lines of JSON. When it is full they are dropped, and a line that says so takes their place."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque()
        self.filled = asyncio.Event()
        self._size = 0

    def add(self, line: str) -> None:
        if self._size > BUFFER_BYTES:
            self.lines, self._size = deque([_GAP]), len(_GAP)
        self.lines.append(line)
        self._size += len(line)
        self.filled.set()

    def take(self) -> str:
        line = self.lines.popleft()
        self._size -= len(line)
        if not self.lines:
            self.filled.clear()
        return line


class News:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._node = os.urandom(8).hex()
        self._outgoing = _Buffer()
        self._sender: asyncio.Task[None] | None = None
        self._sent = 0
        self._readers: set[_Buffer] = set()
        self._is_listening = False
        self._chunks: list[str] = []
        self._heard: dict[str, int] = {}
        """The number of each node's latest batch."""

    def broadcast(self, news: Any) -> None:
        self._outgoing.add(encoded(news, "A broadcast"))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())

    async def read(self) -> AsyncIterator[Any]:
        self._readers.add(buffer := _Buffer())
        if self._is_listening:
            buffer.add(_GAP)
        try:
            while True:
                await buffer.filled.wait()
                yield json.loads(buffer.take())
        finally:
            self._readers.discard(buffer)

    def set_listening(self, is_listening: bool) -> None:
        self._is_listening = is_listening
        if is_listening:
            self._offer(_GAP)

    def on_notice(self, payload: str) -> None:
        """The notices of one transaction come together and in order."""
        try:
            node, *numbers, chunk = payload.split(" ", 4)
            batch, index, count = map(int, numbers)
        except ValueError:  # not from BOS
            return
        if node == self._node:
            return
        self._chunks[index:] = [chunk]
        if index + 1 < count:
            return
        text, self._chunks = "".join(self._chunks), []
        previous = self._heard.get(node, batch - 1)
        if batch > previous:  # else it was sent again, after a commit whose outcome was unknown
            self._heard[node] = batch
            self._offer(*[_GAP] * (batch > previous + 1), *text.split("\n"))

    async def aclose(self) -> None:
        if self._sender:
            await asyncio.wait([self._sender], timeout=_FLUSH_SECONDS)
            await end(self._sender)

    def _offer(self, *lines: str) -> None:
        for buffer in self._readers:
            for line in lines:
                buffer.add(line)

    async def _send(self) -> None:
        while self._outgoing.lines:
            text = "\n".join([self._outgoing.take() for _ in range(len(self._outgoing.lines))])
            self._sent += 1
            starts = range(0, len(text), _CHUNK_BYTES)
            notices = [
                f"{self._node} {self._sent} {index} {len(starts)} {text[start : start + _CHUNK_BYTES]}"
                for index, start in enumerate(starts)
            ]
            with contextlib.suppress(StoreError):  # the others learn of the loss from the next batch's number
                await self._database.query(
                    "SELECT count(pg_notify(%s, n)) FROM unnest(%b::text[]) n", [CHANNEL, notices]
                )
