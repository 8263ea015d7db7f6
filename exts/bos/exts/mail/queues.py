"""What the mail routes share: a queue for each address."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections import OrderedDict

from bos.core import Envelope, MailRoute


class Queue(ABC):
    """The mail of one address. Each envelope goes to one receiver, in order."""

    def __init__(self) -> None:
        self._unread: OrderedDict[str, Envelope] = OrderedDict()
        self._arrival = asyncio.Event()

    @abstractmethod
    async def put(self, envelope: Envelope) -> None: ...

    @abstractmethod
    async def acknowledge(self, envelope: Envelope) -> None: ...

    async def receive(self) -> Envelope:
        while not self._unread:
            self._arrival.clear()
            await self._await_mail()
        return self._unread.popitem(last=False)[1]

    async def _await_mail(self) -> None:
        await self._arrival.wait()

    def _offer(self, envelope: Envelope) -> None:
        self._unread[envelope.id] = envelope
        self._arrival.set()


class QueueRoute(MailRoute):
    @abstractmethod
    def _queue(self, address: str) -> Queue: ...

    async def deliver(self, envelope: Envelope) -> None:
        await self._queue(envelope.recipient).put(envelope._replace(id=os.urandom(16).hex()))

    async def receive(self, address: str) -> Envelope:
        return await self._queue(address).receive()

    async def acknowledge(self, address: str, envelope: Envelope) -> None:
        await self._queue(address).acknowledge(envelope)
