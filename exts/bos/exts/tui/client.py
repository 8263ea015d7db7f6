"""The connection to the gateway: requests over HTTP, and a chat's frames over the WebSocket."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Callable
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, urlsplit

from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from bos.core import BosError, clean_json, describe_exception, run_in_thread

Frame: TypeAlias = dict[str, Any]

_FIRST_TURNS = 3
_LONGEST_PAUSE_SECONDS = 3


class Address(NamedTuple):
    url: str
    key: str


class Refused(BosError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def chat_path(chat_id: str) -> str:
    return f"/api/chats/{quote(chat_id, safe='')}"


class Client:
    """`locate` finds the gateway again after a break, since a restart can change its port and key."""

    def __init__(self, address: Address, locate: Callable[[], Address] | None = None) -> None:
        self._address, self._locate = address, locate

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._address.key}"}

    async def request(self, method: str, path: str, body: Any = None, *, timeout: float | None = 60) -> Any:
        return await run_in_thread(self._request, method, path, body, timeout)

    def _request(self, method: str, path: str, body: Any, timeout: float | None) -> Any:
        with contextlib.closing(HTTPConnection(urlsplit(self._address.url).netloc, timeout=timeout)) as connection:
            try:
                content = None if body is None else json.dumps(body)
                connection.request(method, path, content, {**self._headers, "Content-Type": "application/json"})
                response = connection.getresponse()
                answer = clean_json(json.load(response))
            except (OSError, HTTPException, ValueError) as error:
                raise BosError(
                    f"The gateway does not answer ({describe_exception(error)}). See: boscli gateway status"
                ) from None
        if response.status >= 400:
            raise Refused(response.status, answer["error"]["message"])
        return answer

    async def follow(self, chat_id: str) -> AsyncGenerator[Frame, None]:
        """The chat's frames, for ever, with three of our own: `loaded` replaces all before it; `online`; `offline`."""
        since, pause = None, 0.1
        while True:
            problem = "The gateway closed the connection."
            try:
                if is_fresh := since is None:
                    chat = await self._load(chat_id)
                    since = chat["seq"]
                    yield {"type": "loaded", **chat}
                url = f"ws{self._address.url.removeprefix('http')}/ws"
                async with connect(url, additional_headers=self._headers, proxy=None, max_size=None) as socket:
                    await socket.send(json.dumps({"type": "subscribe", "chat_id": chat_id, "since": since}))
                    async for text in socket:
                        frame = clean_json(json.loads(text))
                        if "seq" not in frame:
                            raise BosError(frame["text"])
                        if frame["type"] != "ok":
                            since = frame["seq"]
                            yield frame
                        # Loading twice would not help: the running turn is longer than what the gateway remembers.
                        elif frame["resumed"] or is_fresh:
                            since, pause = frame["seq"], 0.1
                            yield {"type": "online"}
                        else:
                            since = None
                            break
                if since is None:
                    continue
            except (OSError, WebSocketException, BosError) as error:
                problem = describe_exception(error)
            yield {"type": "offline", "text": problem}
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            if self._locate:
                with contextlib.suppress(BosError):  # it is still down
                    self._address = await run_in_thread(self._locate)

    async def _load(self, chat_id: str) -> Frame:
        try:
            chat: Frame = await self.request("GET", f"{chat_path(chat_id)}?last={_FIRST_TURNS}")
        except Refused as refusal:
            if refusal.status != 404:
                raise
            chat = {"turns": [], "usage": {}, "cost": None, "state": {}, "seq": None}
        return {**chat, "team": await self.request("GET", "/api/actors")}
