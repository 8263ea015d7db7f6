"""Runs one message's turn, and tells of it. Whose turn it is, a queue decides."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from bos.config.runtime import gateway_settings
from bos.core import Envelope, MailRoute, TurnEvent, describe_exception, run_in_thread
from bos.core.agent.prompts import Prompt, build_prompt
from bos.core.agent.turn import Steering
from bos.gateway.actors import Actors
from bos.gateway.frames import answer_frame, frame_of, size_of
from bos.gateway.hub import Frame, Hub
from bos.gateway.messages import Message, Ticket, status_of
from bos.sdk import BosApp

logger = logging.getLogger(__name__)


class Turn(NamedTuple):
    message: Message
    options: Mapping[str, Any]
    publish: Callable[[Frame], None]
    steering: Steering
    prompt: Prompt | None = None
    """If it is not to be built from the message."""


class Turns:
    def __init__(self, app: BosApp, actors: Actors, hub: Hub, mail: MailRoute) -> None:
        self.hub, self.mail, self.secrets = hub, mail, app.services.secrets
        self.limit: int | None = gateway_settings(app.config).get("max_turns")
        self.running: dict[str, Turn] = {}
        """By the id of the turn."""
        self._actors = actors
        self._slot = asyncio.Semaphore(self.limit) if self.limit else contextlib.nullcontext()

    async def run(self, turn: Turn, passing: tuple[type[Exception], ...] = ()) -> Frame:
        """The turn's last frame, which is not published yet. Of its errors, only those in `passing` are raised."""
        message, actor, agent = turn.message, None, None

        def on_event(event: TurnEvent) -> None:
            if event.type == "turn_start":  # with the prompt, for a client that joins now
                turn.publish({**frame_of(event, self.secrets), "text": self.shown(message)})
            elif event.type not in ("turn_end", "error"):
                turn.publish(frame_of(event, self.secrets))

        try:
            async with self._slot:
                self.running[message["id"]] = turn
                (actor := self._actors.named(message["actor"])).require_running()
                result = await (agent := actor.agent).run(
                    message["chat_id"],
                    turn.prompt or await prompt_of(message),
                    turn_id=message["id"],
                    metadata=message["metadata"],
                    on_event=on_event,
                    steering=turn.steering,
                    **turn.options,
                )
        except passing:
            raise
        except Exception as error:  # noqa: BLE001 - one turn must not take the gateway with it
            text = self.secrets.redact(describe_exception(error))
            if actor and agent:
                actor.turn_ended(agent, error, text)
            return {"type": "error", "text": text, "status": status_of(error)}
        finally:
            if self.running.get(message["id"]) is turn:
                del self.running[message["id"]]
        actor.turn_ended(agent, None)
        return answer_frame(result)

    async def send_to_channel(self, message: Message, frame: Frame) -> None:
        if (channel := message["channel"]) and not frame.get("cancelled"):
            text = self.secrets.redact(frame["text"])
            content = text if frame["type"] == "turn_end" else f"Error: {text}"
            chat_id = message["chat_id"].removeprefix(f"{channel}:")
            await self.mail.deliver(Envelope(message["actor"], f"channel:{channel}", content, chat_id))

    def shown(self, message: Message) -> str:
        return self.secrets.redact(message["text"])

    def announce(self, message: Message) -> None:
        self.publish(message, {"type": "message", "text": self.shown(message), "mode": message["mode"]})

    def publish(self, message: Message, frame: Frame) -> None:
        topics = (f"chat:{message['chat_id']}", f"message:{message['id']}", f"channel:{message['channel']}")
        self.hub.publish(addressed(message, frame), topics if message["channel"] else topics[:2], size_of(frame))

    def end_streams(self, message: Message, frame: Frame) -> None:
        """Give a last frame to those who follow this message alone. It is no news for its chat."""
        self.hub.whisper(addressed(message, dict(frame)), f"message:{message['id']}")

    def replay(self, ticket: Ticket, frame: Frame) -> None:
        """Give a repeated message the outcome of the first, which its chat has seen already."""
        self.end_streams(ticket.message, frame)
        ticket.is_replayed = True
        ticket.settle({**addressed(ticket.message, dict(frame)), "seq": self.hub.seq})


def addressed(message: Message, frame: Frame) -> Frame:
    frame.update(chat_id=message["chat_id"], message_id=message["id"], actor=message["actor"])
    return frame


async def prompt_of(message: Message) -> Prompt:
    if message["attachments"]:
        return await run_in_thread(build_prompt, message["text"], message["attachments"])
    return build_prompt(message["text"], ())


@contextlib.contextmanager
def logging_failure(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - any mail route or job runner
        logger.error("Could not %s: %s", action, describe_exception(error))
