"""Hands each event to those who listen. Nobody waits for a slow listener: it is dropped, and can resume."""

import asyncio
import itertools
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Frame: TypeAlias = dict[str, Any]

REPLAY_BYTES = 8 * 2**20
BACKLOG_BYTES = 8 * 2**20
_KEEP_ALIVE_SECONDS = 15
_FRAME_BYTES = 500  # what a frame costs in memory, apart from its text


class Subscription:
    """The frames of some topics, for one listener."""

    def __init__(self) -> None:
        self.topics: set[str] = set()
        self.fell_behind = False
        self._frames: list[Frame] = []
        self._bytes = 0
        self._news = asyncio.Event()

    def put(self, frame: Frame, size: int = _FRAME_BYTES) -> None:
        # One frame of any size fits, or a large answer could never be delivered.
        if self._bytes > BACKLOG_BYTES:
            self.fell_behind, self._frames = True, []
        else:
            self._bytes += size
            self._frames.append(frame)
        self._news.set()

    async def take(self) -> list[Frame]:
        """All that has come since the last call. It is empty only once the listener has fallen behind."""
        if not (self._frames or self.fell_behind):
            self._news.clear()
            await self._news.wait()
        frames, self._frames = self._frames, []
        self._bytes = self._bytes if self.fell_behind else 0
        return frames

    async def batches(self) -> AsyncIterator[list[Frame]]:
        """The frames of one message, up to its last; and an empty batch now and then while it is quiet."""
        while True:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    frames = await self.take()
            except TimeoutError:
                yield []
                continue
            too_slow = {"type": "error", "text": "This client read too slowly. The turn goes on.", "status": 408}
            yield (frames := frames or [too_slow])
            if frames[-1]["type"] in ("turn_end", "error", "steered"):
                return


class Hub:
    def __init__(self) -> None:
        # From the clock, so that a number from before a restart is never taken for one after it.
        self.seq = time.time_ns() // 1000
        self._recent: deque[tuple[Frame, int]] = deque()
        self._recent_bytes = 0
        self._listeners: dict[str, set[Subscription]] = {}

    def publish(self, frame: Frame, topics: Iterable[str], size: int) -> None:
        frame["seq"] = self.seq = self.seq + 1
        size += _FRAME_BYTES
        self._recent.append((frame, size))
        self._recent_bytes += size
        while self._recent_bytes > REPLAY_BYTES:
            self._recent_bytes -= self._recent.popleft()[1]
        for topic in topics:
            for subscription in self._listeners.get(topic, ()):
                subscription.put(frame, size)

    def whisper(self, frame: Frame, topic: str) -> None:
        """Unlike a published frame, it is not kept for those who resume."""
        for subscription in self._listeners.get(topic, ()):
            subscription.put({**frame, "seq": self.seq})

    def number_apart(self) -> None:
        """Go on from a random number, so that another node's is not taken for one of these. JavaScript can hold it."""
        if self.seq < 2**52:
            self.seq = 2**52 + secrets.randbelow(2**51)
            self.forget()

    def forget(self) -> None:
        """Frames may have been missed, so nobody can resume from before now."""
        self._recent.clear()
        self._recent_bytes = 0
        self.seq += 1

    def since(self, seq: int, chat_id: str) -> list[Frame] | None:
        """A chat's frames after `seq`, or None if some may have been forgotten."""
        missed = self.seq - seq
        if not 0 <= missed <= len(self._recent):
            return None
        newest = itertools.islice(reversed(self._recent), missed)
        return [frame for frame, _ in newest if frame["chat_id"] == chat_id][::-1]

    @contextmanager
    def listening(self, *topics: str) -> Iterator[Subscription]:
        """A topic is `chat:<id>`, `message:<id>` or `channel:<id>`."""
        subscription = Subscription()
        for topic in topics:
            self.join(subscription, topic)
        try:
            yield subscription
        finally:
            for topic in list(subscription.topics):
                self.leave(subscription, topic)

    def has_listeners(self, topic: str) -> bool:
        return topic in self._listeners

    def join(self, subscription: Subscription, topic: str) -> None:
        subscription.topics.add(topic)
        self._listeners.setdefault(topic, set()).add(subscription)

    def leave(self, subscription: Subscription, topic: str) -> None:
        if topic in subscription.topics:
            subscription.topics.remove(topic)
            self._listeners[topic].remove(subscription)
            if not self._listeners[topic]:
                del self._listeners[topic]
