"""Mail that lasts as long as the app."""

from collections import defaultdict
from copy import deepcopy

from bos.core import Envelope, ep_mail_route
from bos.exts.mail.queues import Queue, QueueRoute


@ep_mail_route(name="InMemMailRoute")
class InMemMailRoute(QueueRoute):
    """Keeps mail in memory. What is not answered when the app stops is lost."""

    def __init__(self) -> None:
        self._queues: defaultdict[str, Queue] = defaultdict(_MemoryQueue)

    def _queue(self, address: str) -> Queue:
        return self._queues[address]


class _MemoryQueue(Queue):
    async def put(self, envelope: Envelope) -> None:
        self._offer(envelope._replace(content=deepcopy(envelope.content)))  # the sender may go on to change it

    async def acknowledge(self, envelope: Envelope) -> None:
        self._unread.pop(envelope.id, None)
