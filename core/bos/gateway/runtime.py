"""Takes messages and runs their turns: chats at the same time, and each chat's turns in order."""

import asyncio
import contextlib
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

from bos.config import Workspace
from bos.core import (
    SUBCHAT,
    ApprovalRequest,
    Decision,
    Envelope,
    TurnEvent,
    clean_text,
    describe_exception,
    run_in_thread,
)
from bos.core.agent.prompts import Prompt, build_prompt
from bos.gateway.actors import Actors
from bos.gateway.approvals import Approvals
from bos.gateway.frames import answer_frame, frame_of, size_of
from bos.gateway.hub import Frame, Hub
from bos.gateway.messages import Message, Mode, Refusal, Ticket, status_of
from bos.sdk import BosApp

logger = logging.getLogger(__name__)

MAX_WAITING_IN_CHAT = 32
MAX_WAITING = 5000
MAX_CHAT_ID = 512
DRAIN_SECONDS = 30
_INBOX = "gateway"


@dataclass(slots=True)
class _Chat:
    waiting: deque[Ticket] = field(default_factory=deque)
    running: list[Ticket] = field(default_factory=list)
    """The message whose turn it is, and then those that steered it."""
    worker: asyncio.Task[None] | None = None
    stop: asyncio.Timeout | None = None


class Runtime:
    """One open app with its actors. A reload makes another, on the same hub."""

    def __init__(self, workspace: Workspace, hub: Hub, *, eager: bool = False) -> None:
        self.app = BosApp(workspace, approve=self._approve, eager=eager)
        self.hub = hub
        self.approvals = Approvals(self._publish)
        self._chats: dict[str, _Chat] = {}
        self._in_the_mail: dict[str, Ticket] = {}
        self._unfinished = 0
        self.accepting = False
        self.stopping = asyncio.Event()
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Builds everything, so that a mistake shows now. No message is taken before `start`."""
        async with contextlib.AsyncExitStack() as cleanup:
            await cleanup.enter_async_context(self.app)
            self.actors = Actors(self.app)
            for actor in self.actors.values():
                spec, _ = await actor.agent.prepare()
                self.app.services.llm.resolve_model(spec.model)
            self.mail = await self.app.services.get("mail_route")
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._cleanup.aclose()

    def start(self) -> None:
        self._inbox = self.mail.bind(_INBOX)
        self._reader = asyncio.create_task(self._read_mail())
        self.accepting = True

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Finish what was accepted. What takes too long stays in the mail, and goes on after the next start."""
        self.accepting = False
        self.stopping.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while pending := [*self._workers(), *(t.queued for t in self._in_the_mail.values() if t.queued)]:
                    await asyncio.wait(pending)
        for task in (tasks := [self._reader, *self._workers()]):
            task.cancel()
        await asyncio.wait(tasks)

    def _workers(self) -> list[asyncio.Task[None]]:
        return [chat.worker for chat in self._chats.values() if chat.worker]

    def load(self) -> dict[str, int]:
        running = sum(bool(chat.running) for chat in self._chats.values())
        return {"running": running, "waiting": sum(len(chat.waiting) for chat in self._chats.values())}

    def position_in(self, chat_id: str) -> tuple[int, str | None]:
        """The last frame before the chat's running turn, and that turn's id; or else the newest frame, and None."""
        chat = self._chats.get(chat_id)
        return (chat.running[0].seq, chat.running[0].message["id"]) if chat and chat.running else (self.hub.seq, None)

    async def submit(
        self,
        chat_id: str,
        text: str,
        *,
        actor: str | None = None,
        mode: Mode = "queue",
        attachments: Sequence[str] = (),
        metadata: Mapping[str, Any] | None = None,
        can_ask: bool = True,
        durable: bool = True,
        channel: str | None = None,
        message_id: str | None = None,
        mentions: bool = True,
        options: Mapping[str, Any] | None = None,
    ) -> Ticket:
        """Accept a message, or raise. A mention wins over `actor`. If `durable`, it is on disk when this returns."""
        if not self.accepting:
            raise Refusal(503, "The gateway is stopping. Try again in a moment.")
        if not 0 < len(chat_id) <= MAX_CHAT_ID or SUBCHAT in chat_id:
            raise Refusal(400, f"A chat's id has 1 to {MAX_CHAT_ID} characters, and no {SUBCHAT!r}.")
        chat = self._chats.get(chat_id := clean_text(chat_id))
        if self._unfinished >= MAX_WAITING or (
            chat and mode != "interrupt" and len(chat.waiting) >= MAX_WAITING_IN_CHAT
        ):
            raise Refusal(429, "Too many messages are waiting. Try again when some have been answered.")
        text, actor = clean_text(text), actor or self.actors.main
        addressee, text = self.actors.addressed(text, actor) if mentions else (self.actors.named(actor), text)
        addressee.require_running()
        message = Message(
            id=message_id or os.urandom(8).hex(),
            chat_id=chat_id,
            actor=addressee.name,
            text=text,
            attachments=list(attachments),
            mode=mode,
            metadata=dict(metadata or {}),
            can_ask=can_ask,
            channel=channel,
        )
        ticket = Ticket(message, options=options or {})
        self._unfinished += 1
        try:
            await _prompt_of(message)  # what could never be answered is not accepted
            if durable:
                await self._mail(ticket)
            else:
                self._enqueue(ticket)
        finally:
            self._unfinished -= 1
        return ticket

    async def _mail(self, ticket: Ticket) -> None:
        message = ticket.message
        ticket.queued = asyncio.get_running_loop().create_future()
        self._in_the_mail[message["id"]] = ticket
        try:
            # The copy on disk is history too. The turn reads the ticket's, unless there is a restart first.
            stored = {**message, "text": self._shown(message)}
            await self.mail.deliver(Envelope(_INBOX, _INBOX, stored, message["chat_id"]))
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
            ticket = self._in_the_mail.get(content["id"]) or Ticket(cast(Message, content))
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
        self._unfinished += 1
        self._publish(message, {"type": "message", "text": self._shown(message), "mode": message["mode"]})
        chat.worker = chat.worker or asyncio.create_task(self._work(message["chat_id"], chat))

    async def cancel(self, chat_id: str) -> bool:
        """Stop the chat's turn and drop its waiting messages, for good. False if there was nothing."""
        stopped = self._stop(chat_id)
        await asyncio.gather(*map(self._acknowledge, stopped))  # or a restart would run them after all
        return bool(stopped)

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
                chat.running = [chat.waiting.popleft()]
                chat.running[0].seq = self.hub.seq
                frame = await self._run_turn(chat)
                first, steering = chat.running[0], chat.running[1:]
                await self._send_to_channel(first.message, frame)
                self._publish(first.message, frame)
                for ticket in first, *steering:
                    self._settle(ticket, frame)
                finished, chat.running = chat.running, []
                for ticket in finished:
                    await self._acknowledge(ticket)
        finally:
            del self._chats[chat_id]
            for ticket in (*chat.running, *chat.waiting):
                goes_on = " It will be answered after the next start." if ticket.envelope else " Send it again."
                frame = {"type": "error", "text": f"The gateway stopped before it answered.{goes_on}", "status": 503}
                self._publish(ticket.message, frame)
                self._settle(ticket, frame)

    def _settle(self, ticket: Ticket, frame: Frame) -> None:
        self._unfinished -= 1
        if not ticket.outcome.done():
            ticket.outcome.set_result(frame)

    async def _run_turn(self, chat: _Chat) -> Frame:
        """The turn's last frame. It raises only when the gateway stops."""
        ticket, secrets = chat.running[0], self.app.services.secrets
        message, actor, agent = ticket.message, None, None

        def on_event(event: TurnEvent) -> None:
            if event.type == "turn_start":  # with the prompt, for a client that joins now
                self._publish(message, {**frame_of(event, secrets), "text": self._shown(message)})
            elif event.type not in ("turn_end", "error"):
                self._publish(message, frame_of(event, secrets))

        try:
            async with asyncio.timeout(None) as chat.stop:
                if ticket.cancelled:
                    raise TimeoutError
                (actor := self.actors.named(message["actor"])).require_running()
                result = await (agent := actor.agent).run(
                    message["chat_id"],
                    await _prompt_of(message),
                    turn_id=message["id"],
                    metadata=message["metadata"],
                    on_event=on_event,
                    steering=self._steering(chat),
                    **ticket.options,
                )
        except Exception as error:  # noqa: BLE001 - one turn must not take the gateway with it
            if isinstance(error, TimeoutError) and any(each.cancelled for each in chat.running):
                return {"type": "error", "text": "Interrupted.", "status": 409, "cancelled": True}
            text = secrets.redact(describe_exception(error))
            if actor and agent:
                actor.turn_ended(agent, error, text)
            return {"type": "error", "text": text, "status": status_of(error)}
        finally:
            chat.stop = None
        actor.turn_ended(agent, None)
        return answer_frame(result)

    def _steering(self, chat: _Chat) -> Callable[[], list[tuple[str, Prompt]]]:
        def take() -> list[tuple[str, Prompt]]:
            first = chat.running[0].message
            taken = [
                ticket
                for ticket in chat.waiting
                if ticket.message["mode"] == "steer"
                and not (ticket.cancelled or ticket.message["attachments"])
                and (ticket.message["actor"], ticket.message["channel"]) == (first["actor"], first["channel"])
            ]
            for ticket in taken:
                chat.waiting.remove(ticket)
                chat.running.append(ticket)
                self._publish(ticket.message, {"type": "steered", "into": first["id"]})
            return [(ticket.message["id"], ticket.message["text"]) for ticket in taken]

        return take

    async def _send_to_channel(self, message: Message, frame: Frame) -> None:
        if (channel := message["channel"]) and not frame.get("cancelled"):
            text = self.app.services.secrets.redact(frame["text"])
            content = text if frame["type"] == "turn_end" else f"Error: {text}"
            chat_id = message["chat_id"].removeprefix(f"{channel}:")
            with _logging_failure("send an answer to its channel"):
                await self.mail.deliver(Envelope(message["actor"], f"channel:{channel}", content, chat_id))

    async def _acknowledge(self, ticket: Ticket) -> None:
        envelope, ticket.envelope = ticket.envelope, None
        if envelope:
            with _logging_failure("mark a message as answered"):
                await self._inbox.acknowledge(envelope)

    async def _approve(self, request: ApprovalRequest) -> Decision | None:
        chat = self._chats.get(request.turn.root.chat_id)
        message = chat.running[0].message if chat and chat.running else None
        return await self.approvals.ask(message, request) if message and message["can_ask"] else None

    def _shown(self, message: Message) -> str:
        return self.app.services.secrets.redact(message["text"])

    def _publish(self, message: Message, frame: Frame) -> None:
        frame.update(chat_id=message["chat_id"], message_id=message["id"], actor=message["actor"])
        topics = (f"chat:{message['chat_id']}", f"message:{message['id']}", f"channel:{message['channel']}")
        self.hub.publish(frame, topics if message["channel"] else topics[:2], size_of(frame))


async def _prompt_of(message: Message) -> Prompt:
    if message["attachments"]:
        return await run_in_thread(build_prompt, message["text"], message["attachments"])
    return build_prompt(message["text"], ())


@contextlib.contextmanager
def _logging_failure(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - any mail route
        logger.error("Could not %s: %s", action, describe_exception(error))
