"""The messages that wait in this process: chats at the same time, and each chat's turns in order."""

import asyncio
import contextlib
import logging
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from bos.core import ChatStore, Envelope, describe_exception
from bos.core.agent.prompts import Prompt
from bos.gateway.hub import Frame
from bos.gateway.messages import Message, Ticket, interrupted, may_steer, require_room, require_same_chat
from bos.gateway.turns import Turn, Turns, logging_failure, prompt_of

logger = logging.getLogger(__name__)

_INBOX = "gateway"


@dataclass(slots=True)
class _Chat:
    waiting: deque[Ticket] = field(default_factory=deque)
    running: list[Ticket] = field(default_factory=list)
    """The message whose turn it is, and then those that steered it."""
    worker: asyncio.Task[None] | None = None
    stop: asyncio.Timeout | None = None


class LocalQueue:
    def __init__(self, turns: Turns, store: ChatStore) -> None:
        self._turns, self._store = turns, store
        self._chats: dict[str, _Chat] = {}
        self._in_the_mail: dict[str, Ticket] = {}
        self._unfinished: dict[str, Ticket] = {}
        self._readers: list[asyncio.Task[None]] = []

    def start(self) -> None:
        """Read the mail. A queue that takes no durable message need not."""
        self._inbox = self._turns.mail.bind(_INBOX)
        self._readers = [asyncio.create_task(self._read_mail())]

    async def drain(self, seconds: float) -> None:
        """Finish what was accepted. What takes too long stays in the mail, and goes on after the next start."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while pending := [*self._workers(), *(t.queued for t in self._in_the_mail.values() if t.queued)]:
                    await asyncio.wait(pending)
        for task in (tasks := [*self._readers, *self._workers()]):
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    def _workers(self) -> list[asyncio.Task[None]]:
        return [chat.worker for chat in self._chats.values() if chat.worker]

    def load(self) -> dict[str, int]:
        firsts = [chat.running[0].message["id"] for chat in self._chats.values() if chat.running]
        running = sum(each in self._turns.running for each in firsts)
        waiting = sum(len(chat.waiting) for chat in self._chats.values())
        return {"running": running, "waiting": waiting + len(firsts) - running}

    def position_in(self, chat_id: str) -> tuple[int, str] | None:
        chat = self._chats.get(chat_id)
        return (chat.running[0].seq, chat.running[0].message["id"]) if chat and chat.running else None

    async def accept(self, ticket: Ticket, durable: bool) -> None:
        message = ticket.message
        while first := self._unfinished.get(message["id"]):
            require_same_chat(message, first.message)
            await first.decided.wait()
            if self._unfinished.get(message["id"]) is first:
                first.repeats.append(ticket)
                return
        chat = self._chats.get(message["chat_id"])
        require_room(message, len(chat.waiting) if chat else 0, len(self._unfinished))
        self._unfinished[message["id"]] = ticket
        try:
            await prompt_of(message)  # what could never be answered is not accepted
            if chat and message["mode"] == "interrupt" and await self._has_run(message):
                message["mode"] = "queue"  # a repeat must not stop what came after it
            if durable:
                await self._mail(ticket)
            else:
                self._enqueue(ticket)
        finally:
            if not ticket.decided.is_set():
                del self._unfinished[message["id"]]
                ticket.decided.set()

    async def _has_run(self, message: Message) -> bool:
        return any(record["turn_id"] == message["id"] for record in await self._store.read(message["chat_id"]))

    async def _mail(self, ticket: Ticket) -> None:
        message = ticket.message
        ticket.queued = asyncio.get_running_loop().create_future()
        self._in_the_mail[message["id"]] = ticket
        try:
            # The copy on disk is history too. The turn reads the ticket's, unless there is a restart first.
            stored = {**message, "text": self._turns.shown(message)}
            await self._turns.mail.deliver(Envelope(_INBOX, _INBOX, stored, message["chat_id"]))
            await ticket.queued
        finally:
            del self._in_the_mail[message["id"]]
            ticket.queued.cancel()

    async def _read_mail(self) -> None:
        while True:
            try:
                envelope = await self._inbox.receive()
                content = envelope.content
                if not (isinstance(content, dict) and content.keys() >= Message.__annotations__.keys()):
                    logger.error("Dropped mail from %r that is not a message.", envelope.sender)
                    await self._inbox.acknowledge(envelope)
                    continue
            except Exception as error:  # noqa: BLE001 - any mail route
                logger.error("The mail route failed: %s", describe_exception(error))
                await asyncio.sleep(1)
                continue
            ticket = self._in_the_mail.get(content["id"])
            if ticket is None or ticket.decided.is_set():
                ticket = Ticket(cast(Message, content))
            ticket.envelope = envelope
            self._enqueue(ticket)
            if ticket.queued and not ticket.queued.done():
                ticket.queued.set_result(None)

    def _enqueue(self, ticket: Ticket) -> None:
        message = ticket.message
        if message["mode"] == "interrupt":
            self._stop(message["chat_id"])
        chat = self._chats.setdefault(message["chat_id"], _Chat())
        chat.waiting.append(ticket)
        self._unfinished.setdefault(message["id"], ticket)
        ticket.decided.set()
        self._turns.announce(message)
        chat.worker = chat.worker or asyncio.create_task(self._work(message["chat_id"], chat))

    async def cancel(self, chat_id: str) -> bool:
        stopped = self._stop(chat_id)
        await asyncio.gather(*map(self._acknowledge, stopped))  # or a restart would run them after all
        return bool(stopped)

    async def withdraw(self, ticket: Ticket) -> None:
        ticket.cancelled = True
        chat = self._chats.get(ticket.message["chat_id"])
        if chat and chat.running[:1] == [ticket] and chat.stop and not chat.stop.expired():
            chat.stop.reschedule(0)
        await self._acknowledge(ticket)

    def _stop(self, chat_id: str) -> list[Ticket]:
        if not (chat := self._chats.get(chat_id)):
            return []
        for ticket in (tickets := [*chat.running, *chat.waiting]):
            ticket.cancelled = True
        if chat.stop and not chat.stop.expired():
            chat.stop.reschedule(0)
        return tickets

    async def _work(self, chat_id: str, chat: _Chat) -> None:
        try:
            while chat.waiting:
                chat.running = [first := chat.waiting.popleft()]
                first.seq = self._turns.hub.seq
                frame = interrupted() if first.cancelled else await self._run_turn(chat)
                with logging_failure("send an answer to its channel"):
                    await self._turns.send_to_channel(first.message, frame)
                self._turns.publish(first.message, frame)
                finished, chat.running = chat.running, []
                for ticket in finished:
                    self._settle(ticket, frame)
                    if ticket.repeats and ticket is not first:  # they may have come after its `steered` frame
                        self._turns.end_streams(ticket.message, frame)
                for ticket in finished:
                    await self._acknowledge(ticket)
        finally:
            del self._chats[chat_id]
            for ticket in (*chat.running, *chat.waiting):
                goes_on = " It will be answered after the next start." if ticket.envelope else " Send it again."
                frame = {"type": "error", "text": f"The gateway stopped before it answered.{goes_on}", "status": 503}
                self._turns.publish(ticket.message, frame)
                self._settle(ticket, frame)

    def _settle(self, ticket: Ticket, frame: Frame) -> None:
        if self._unfinished.get(ticket.message["id"]) is ticket:
            del self._unfinished[ticket.message["id"]]
        for each in ticket, *ticket.repeats:
            each.settle(frame)

    async def _run_turn(self, chat: _Chat) -> Frame:
        """The turn's last frame. It raises only when the gateway stops."""
        ticket = chat.running[0]
        publish = partial(self._turns.publish, ticket.message)
        try:
            async with asyncio.timeout(None) as chat.stop:
                return await self._turns.run(Turn(ticket.message, ticket.options, publish, partial(self._steer, chat)))
        except TimeoutError:
            return interrupted()
        finally:
            chat.stop = None

    def _steer(self, chat: _Chat) -> list[tuple[str, Prompt]]:
        first = chat.running[0].message
        taken = [ticket for ticket in chat.waiting if may_steer(ticket.message, first) and not ticket.cancelled]
        for ticket in taken:
            chat.waiting.remove(ticket)
            chat.running.append(ticket)
            self._turns.publish(ticket.message, {"type": "steered", "into": first["id"]})
        return [(ticket.message["id"], ticket.message["text"]) for ticket in taken]

    async def _acknowledge(self, ticket: Ticket) -> None:
        envelope, ticket.envelope = ticket.envelope, None
        if envelope:
            with logging_failure("mark a message as answered"):
                await self._inbox.acknowledge(envelope)
