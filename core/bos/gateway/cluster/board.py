"""What one node knows of every unanswered message. Each node applies the same news, and tells its own clients."""

import asyncio
import contextlib
import itertools
from collections import OrderedDict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from bos.gateway.hub import Frame
from bos.gateway.messages import MAX_WAITING, Message, Ticket
from bos.gateway.turns import Turns

_NEWS_SECONDS = 1
_ENDINGS_KEPT = 2 * MAX_WAITING


@dataclass(slots=True)
class Entry:
    message: Message
    seq: int | None = None
    """While its turn runs: the last frame before it."""
    attempt: int = 0
    steered_into: str | None = None
    approvals: dict[str, Frame] = field(default_factory=dict)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Board:
    """All is by job id. News of one job comes from several nodes, so it may come twice, or out of order."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self.entries: dict[str, Entry] = {}
        self.tickets: dict[str, list[Ticket]] = {}
        self.endings: OrderedDict[str, str] = OrderedDict()
        """The type of the last frame of the jobs that ended lately."""
        self.has_entries = asyncio.Event()
        self._chats: dict[str, dict[str, Entry]] = {}

    def in_chat(self, chat_id: str) -> dict[str, Entry]:
        return self._chats.get(chat_id, {})

    def waiting_in(self, chat_id: str) -> list[str]:
        return [job for job, each in self.in_chat(chat_id).items() if each.seq is None and not each.steered_into]

    def approvals(self) -> Iterator[Frame]:
        return (frame for entry in self.entries.values() for frame in entry.approvals.values())

    async def hear_out_those_before(self, job: str, chat_id: str) -> None:
        """The queue can be quicker than the news, and clients must see one turn end before the next starts."""
        before = itertools.takewhile(lambda each: each[0] != job, self.in_chat(chat_id).items())
        if endings := [entry.ended for _, entry in before if not entry.steered_into]:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_NEWS_SECONDS):
                    for each in endings:
                        await each.wait()

    def accepted(self, job: str, message: Message) -> None:
        if job not in self.entries and job not in self.endings:
            self.entries[job] = self._chats.setdefault(message["chat_id"], {})[job] = Entry(message)
            self.has_entries.set()
            self._turns.announce(message)

    def started(self, job: str, attempt: int, message: Message) -> None:
        self.accepted(job, message)
        self.left(job, attempt)  # a node that died did not say so
        if entry := self.entries.get(job):
            entry.seq, entry.attempt = self._turns.hub.seq, attempt

    def running(self, job: str, attempt: int, message: Message, approvals: list[Frame]) -> None:
        """For a node that joined, or missed news, during the turn."""
        self.accepted(job, message)
        if (entry := self.entries.get(job)) and attempt >= entry.attempt:
            entry.attempt = attempt
            if entry.seq is None:
                entry.seq = self._turns.hub.seq
                self.frame(job, {"type": "turn_start", "text": message["text"]})
            self._close_approvals(job, keeping={each["id"] for each in approvals})
            for each in approvals:
                if each["id"] not in entry.approvals:
                    self.frame(job, each)

    def left(self, job: str, attempt: int) -> None:
        """The turn was cut off. It starts again from its last stored step, and may have done so already."""
        if (entry := self.entries.get(job)) and entry.seq is not None and attempt >= entry.attempt:
            self._close_approvals(job)
            self.frame(job, {"type": "discard", "text": ""})
            entry.seq = None
            for each in self._steering(entry).values():
                each.steered_into = None

    def frame(self, job: str, frame: Frame) -> None:
        if not (entry := self.entries.get(job)):
            return
        match frame["type"]:
            case "approval":
                entry.approvals[frame["id"]] = frame
            case "approval_closed":
                entry.approvals.pop(frame["id"], None)
            case "steered":
                entry.steered_into = frame["into"]
        self._turns.publish(entry.message, frame)

    def ended(self, job: str, frame: Frame) -> None:
        self.endings[job] = frame["type"]
        if len(self.endings) > _ENDINGS_KEPT:
            self.endings.popitem(last=False)
        self._close_approvals(job)
        if entry := self.entries.pop(job, None):
            entry.ended.set()
            chat_id = entry.message["chat_id"]
            del self._chats[chat_id][job]
            if not self._chats[chat_id]:
                del self._chats[chat_id]
            if not self.entries:
                self.has_entries.clear()
            is_shared = entry.steered_into or frame.get("message_id", entry.message["id"]) != entry.message["id"]
            (self._turns.end_streams if is_shared else self._turns.publish)(entry.message, frame)
            for each in self._steering(entry):
                self.ended(each, frame)
        for ticket in self.tickets.pop(job, ()):
            if entry:
                ticket.settle(frame)
            else:
                self._turns.replay(ticket, frame)

    def _steering(self, entry: Entry) -> dict[str, Entry]:
        others = self.in_chat(entry.message["chat_id"]).items()
        return {job: each for job, each in others if each.steered_into == entry.message["id"]}

    def _close_approvals(self, job: str, keeping: Collection[str] = ()) -> None:
        for each in list(self.entries[job].approvals) if job in self.entries else ():
            if each not in keeping:
                self.frame(job, {"type": "approval_closed", "id": each, "decision": None})
