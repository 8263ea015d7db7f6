"""The WebSocket: several chats on one connection, which can resume where it broke off."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from bos.core import describe_exception, did_you_mean
from bos.gateway.api import Answer, Sent, Strict
from bos.gateway.endpoints import MAX_BODY_BYTES, checked, encoded, parsed
from bos.gateway.hub import Frame, Subscription
from bos.gateway.messages import Refusal, status_of

if TYPE_CHECKING:
    from bos.gateway.asgi import Gateway

MAX_CHATS = 1000
_TRY_AGAIN_LATER = 1013


class _InChat(Strict):
    chat_id: str


class _Subscribe(_InChat):
    since: int | None = None


class _Send(Sent, _InChat):
    pass


class _Approve(Answer):
    id: str


class Connection:
    def __init__(self, gateway: "Gateway", socket: WebSocket, subscription: Subscription) -> None:
        self._gateway, self._socket, self._subscription = gateway, socket, subscription
        self._commands: dict[str, tuple[type[Strict], Callable[[Any], Awaitable[Frame]]]] = {
            "subscribe": (_Subscribe, self._subscribe),
            "unsubscribe": (_InChat, self._unsubscribe),
            "send": (_Send, self._send),
            "cancel": (_InChat, self._cancel),
            "approve": (_Approve, self._approve),
        }

    async def serve(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            while (received := await self._socket.receive())["type"] == "websocket.receive":
                self._subscription.put(await self._reply(received.get("text") or received.get("bytes") or ""))
        finally:
            writer.cancel()
            await asyncio.gather(writer, return_exceptions=True)

    async def _write(self) -> None:
        with contextlib.suppress(WebSocketDisconnect):
            while frames := await self._subscription.take():
                for frame in frames:
                    await self._socket.send_text(encoded(frame).decode())
            await self._socket.close(_TRY_AGAIN_LATER, "Too slow. Connect again, and subscribe with `since`.")

    async def _reply(self, text: str | bytes) -> Frame:
        reference = None
        try:
            if len(text) > MAX_BODY_BYTES:
                raise Refusal(413, f"The frame is over the limit of {MAX_BODY_BYTES:,} bytes.")
            if not isinstance(frame := parsed(text), dict):
                raise Refusal(400, 'A frame is a JSON object with a "type".')
            reference, kind = frame.pop("ref", None), str(frame.pop("type", ""))
            if kind not in self._commands:
                raise Refusal(400, f"There is no frame of type {kind[:50]!r}.{did_you_mean(kind, self._commands)}")
            model, command = self._commands[kind]
            return {"type": "ok", "ref": reference, **await command(checked(model, frame))}
        except Exception as error:  # noqa: BLE001 - the connection outlives a bad frame
            problem = self._gateway.secrets.redact(describe_exception(error))
            return {"type": "error", "ref": reference, "text": problem, "status": status_of(error)}

    def _join(self, chat_id: str) -> None:
        if len(self._subscription.topics - {f"chat:{chat_id}"}) >= MAX_CHATS:
            raise Refusal(429, f"A connection may follow {MAX_CHATS} chats. Unsubscribe from one.")
        self._gateway.hub.join(self._subscription, f"chat:{chat_id}")

    async def _subscribe(self, frame: Any) -> Frame:
        runtime, hub = await self._gateway.runtime(), self._gateway.hub
        self._join(frame.chat_id)
        missed = None if frame.since is None else hub.since(frame.since, frame.chat_id)
        for each in runtime.approvals.pending(frame.chat_id) if missed is None else missed:
            self._subscription.put(each, 0)
        return {"chat_id": frame.chat_id, "seq": hub.seq, "resumed": missed is not None}

    async def _unsubscribe(self, frame: Any) -> Frame:
        self._gateway.hub.leave(self._subscription, f"chat:{frame.chat_id}")
        return {}

    async def _send(self, frame: Any) -> Frame:
        self._join(frame.chat_id)
        ticket = await frame.submit(await self._gateway.runtime(), frame.chat_id, "websocket")
        if ticket.is_replayed:
            self._subscription.put(ticket.outcome.result())
        return {"chat_id": frame.chat_id, "message_id": frame.message_id, "actor": ticket.message["actor"]}

    async def _cancel(self, frame: Any) -> Frame:
        return {"cancelled": await self._gateway.current.cancel(frame.chat_id)}

    async def _approve(self, frame: Any) -> Frame:
        await self._gateway.current.approvals.confirm(frame.id, frame.decision)
        return {}
