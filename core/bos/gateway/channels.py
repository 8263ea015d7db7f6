"""Runs each configured channel, and starts it again when it fails."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, get_args

from bos.config.runtime import channel_arguments
from bos.core import Channel, ConfigError, Decision, Envelope, ExtensionError, StoreError, describe_exception
from bos.core.extensions.signatures import signature_of
from bos.gateway.hub import Frame
from bos.gateway.messages import Mode, Refusal
from bos.gateway.runtime import Runtime
from bos.gateway.uploads import Uploads

logger = logging.getLogger(__name__)

_FIRST_BACKOFF = 1.0
_LONGEST_BACKOFF = 60.0


class RunningChannel:
    """It is also the channel's mailbox. The channel's chat ids get a prefix, so it reaches no other chat."""

    def __init__(self, runtime: Runtime, position: int, table: Mapping[str, Any]) -> None:
        self.id: str = table["channel_id"]
        self.address = f"channel:{self.id}"
        self.peer: str | None = table.get("target_actor", runtime.actors.main)
        self._runtime, self._position, self._table = runtime, position, table
        self._state, self._restarts = "starting", 0
        self._error: str | None = None
        self._unacknowledged: dict[str, Envelope] = {}
        self._to_show_again: list[Envelope] = []

    async def build(self) -> None:
        registry = self._runtime.app.registry
        arguments = await channel_arguments(registry, self._position, {**self._table, "target_actor": self.peer})
        if "actors" in signature_of(registry.get("ep_channel", self._table["type"]).load().target).parameters:
            arguments["actors"] = {name: actor.display_name for name, actor in self._runtime.actors.items()}
        self._channel: Channel = await registry.invoke("ep_channel", self._table["type"], **arguments)

    async def supervise(self) -> None:
        if cluster := self._runtime.cluster:
            self._state = "standby"
            await cluster.lead(self.address, self._lead)
        else:
            await self._keep_running(is_built=True)

    async def _lead(self) -> None:
        try:
            await self._keep_running(is_built=False)  # what it read when it was built may be old by now
        finally:
            self._state, self._error = "standby", None
            self._unacknowledged.clear()  # the next node shows them

    async def _keep_running(self, *, is_built: bool) -> None:
        self._mailbox = self._runtime.mail.bind(self.address)
        backoff = _FIRST_BACKOFF
        while True:
            started = time.monotonic()
            try:
                if not is_built:
                    await self.build()
                self._state, is_built, self._to_show_again = "running", False, list(self._unacknowledged.values())
                with self._runtime.app.registry.active():
                    await self._channel.run(self)
                raise ExtensionError("run() returned. It should run until it is cancelled.")
            except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                if time.monotonic() - started > _LONGEST_BACKOFF:
                    backoff = _FIRST_BACKOFF
                self.report(describe_exception(error))
            self._state = "restarting"
            await asyncio.sleep(backoff)
            self._restarts, backoff = self._restarts + 1, min(2 * backoff, _LONGEST_BACKOFF)

    def describe(self) -> dict[str, Any]:
        table = self._table
        fields = {"type": table["type"], "display_name": table.get("display_name", self.id), "target_actor": self.peer}
        return {"channel_id": self.id, **fields, "state": self._state, "restarts": self._restarts, "error": self._error}

    def report(self, problem: str | None) -> None:
        problem = problem and self._runtime.app.services.secrets.redact_known(problem)
        if problem and problem != self._error:
            logger.error("Channel %r: %s", self.id, problem)
        self._error = problem

    async def send(self, content: Any, *, chat_id: str | None = None, recipient: str | None = None) -> None:
        more: Any = {"text": content} if isinstance(content, str) else content
        is_message = isinstance(more, dict) and more.keys() <= {"text", "attachments", "requester", "mode", "id"}
        if not (is_message and chat_id and isinstance(text := more.get("text", ""), str)):
            raise ExtensionError('send() takes a chat_id, and text or a table such as {"text": ...}.')
        mode = more.get("mode", "queue")
        if mode not in get_args(Mode):
            raise ExtensionError(f"A message's mode is one of {', '.join(get_args(Mode))}.")
        metadata = {"surface": self.address, **({"requester": more["requester"]} if "requester" in more else {})}
        identity = repr((self.id, chat_id, more["id"])).encode() if "id" in more else None
        try:
            await self._runtime.submit(
                f"{self.id}:{chat_id}",
                text,
                actor=recipient or self.peer,
                mode=mode,
                attachments=[str(each) for each in more.get("attachments", ())],
                metadata=metadata,
                can_ask=self._runtime.hub.has_listeners(self.address),
                channel=self.id,
                message_id=hashlib.sha256(identity).hexdigest()[:24] if identity else None,
            )
        except (Refusal, ConfigError) as error:
            if isinstance(error, Refusal) and not self._runtime.accepting:
                await asyncio.Event().wait()  # not taken: the channel is about to be cancelled, and must not go on
            if isinstance(error.__cause__, StoreError):
                raise  # not taken: the channel starts again, and its source still has the message
            complaint = self._runtime.app.services.secrets.redact(f"Error: {error}")
            await self._runtime.mail.deliver(Envelope("gateway", self.address, complaint, chat_id))

    async def receive(self) -> Envelope:
        if self._to_show_again:
            return self._to_show_again.pop(0)
        envelope = await self._mailbox.receive()
        self._unacknowledged[envelope.id] = envelope
        return envelope

    async def acknowledge(self, envelope: Envelope) -> None:
        await self._mailbox.acknowledge(envelope)
        self._unacknowledged.pop(envelope.id, None)

    async def events(self) -> AsyncIterator[Frame]:
        # A node that takes a channel over has to ask again what the last one had asked.
        asked = self._runtime.approvals.pending() if self._runtime.cluster else []
        while True:  # one that falls behind misses live events, but no answer: those come as mail
            with self._runtime.hub.listening(self.address) as subscription:
                while asked:
                    if (frame := asked.pop(0))["chat_id"].startswith(f"{self.id}:"):
                        subscription.put(frame)
                while frames := await subscription.take():
                    for frame in frames:
                        yield {**frame, "chat_id": frame["chat_id"].removeprefix(f"{self.id}:")}

    def decide(self, chat_id: str, approval_id: str, decision: Decision) -> bool:
        approvals = self._runtime.approvals
        if is_open := any(each["id"] == approval_id for each in approvals.pending(f"{self.id}:{chat_id}")):
            approvals.answer(approval_id, decision)
        return is_open

    async def cancel(self, chat_id: str) -> bool:
        return await self._runtime.cancel(f"{self.id}:{chat_id}")

    async def save_file(self, name: str, content: bytes) -> str:
        async def whole() -> AsyncIterator[bytes]:
            yield content

        return str(await Uploads(self._runtime.app).save(name, whole()))
