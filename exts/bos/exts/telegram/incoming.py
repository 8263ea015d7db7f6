"""What users send: messages, commands and presses of buttons."""

import asyncio
import logging
import re

from aiogram.methods import AnswerCallbackQuery, GetMe
from aiogram.types import CallbackQuery, Message, Update, User
from pydantic import ValidationError

from bos.core import BosError, ChannelMailBox
from bos.exts.telegram.access import Access
from bos.exts.telegram.api import BotApi
from bos.exts.telegram.outgoing import Outgoing
from bos.exts.telegram.state import BotState, Place

logger = logging.getLogger(__name__)

_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s|$)")
_HELP = "Send text, a photo or a text file.\n/new starts a new chat.\n/stop stops the answer."


class Incoming:
    def __init__(
        self, api: BotApi, mailbox: ChannelMailBox, outgoing: Outgoing, access: Access, state: BotState
    ) -> None:
        self._api, self._mailbox, self._outgoing, self._access, self._state = api, mailbox, outgoing, access, state

    async def listen(self) -> None:
        self._username = ((await self._api.call(GetMe())).username or "").lower()
        offset = None
        while True:
            updates = await self._api.updates(offset)
            for update in updates:
                if update["update_id"] not in self._state.handled and await self._handle(update):
                    await self._state.save(update["update_id"])
            offset = updates[-1]["update_id"] + 1 if updates else None
            if not updates:
                await asyncio.sleep(0.1)  # a server that does not hold the request must not make this spin

    async def _handle(self, raw: object) -> bool:
        """Whether it did something that must not happen twice."""
        try:
            update = Update.model_validate(raw)
        except ValidationError:
            logger.warning("Skipped a Telegram update that aiogram cannot read. Upgrade aiogram.")
            return False
        if update.callback_query:
            self._pressed(update.callback_query)
        # Anonymous admins and channels all write as one and the same bot user.
        if not ((message := update.message) and (user := message.from_user)) or user.is_bot:
            return False
        place = Place(message.chat.id, message.message_thread_id if message.is_topic_message else None)
        if self._access.allows(user.id):
            await self._heard(place, message, user)
            return True
        if message.chat.type == "private" and self._access.may_tell(user.id):
            self._outgoing.tell(place, f"Your Telegram user id is {user.id}.")
        return False

    def _pressed(self, query: CallbackQuery) -> None:
        if self._access.allows(query.from_user.id):
            text = None if self._outgoing.press(query.data or "") else "This request is no longer open."
            reply = AnswerCallbackQuery(callback_query_id=query.id, text=text)
            self._outgoing.queue(Place(query.from_user.id), lambda: self._api.call(reply))

    async def _heard(self, place: Place, message: Message, user: User) -> None:
        text = message.text or message.caption or ""
        if command := _COMMAND.match(text):
            if (command[2] or self._username).lower() != self._username:
                return  # it is for another bot in the group
            if reply := await self._obey(command[1].lower(), place, message):
                self._outgoing.tell(place, reply)
                return
        text = re.sub(rf"^@{re.escape(self._username)}\s+", "", text, flags=re.IGNORECASE)
        try:
            attachments = await self._attachments(message)
        except BosError as error:
            self._outgoing.tell(place, f"The file was not taken. {error}")
            return
        if text or attachments:
            requester = {"id": user.id, "name": user.full_name, "username": user.username}
            content = {"text": text, "attachments": attachments, "requester": requester}
            identity = f"{message.message_id}@{message.date.timestamp():.0f}"  # a node that takes over may get it again
            await self._mailbox.send({**content, "id": identity}, chat_id=self._state.chat_id(place))
        elif message.chat.type == "private":
            self._outgoing.tell(place, _HELP)

    async def _obey(self, command: str, place: Place, message: Message) -> str | None:
        """The reply to a command. Any other `/word` is text for the actor."""
        if command == "stop":
            return "Stopped." if await self._mailbox.cancel(self._state.chat_id(place)) else "Nothing is running."
        if command == "new":
            await self._mailbox.cancel(self._state.chat_id(place))  # /stop could not reach it afterwards
            self._state.start_chat(place, message.message_id)
            return "This is a new chat."
        return _HELP if command in ("start", "help") else None

    async def _attachments(self, message: Message) -> list[str]:
        if message.photo:
            name, file_id = "photo.jpg", max(message.photo, key=lambda size: size.width).file_id
        elif message.document:
            name, file_id = message.document.file_name or "file", message.document.file_id
        else:
            return []
        return [await self._mailbox.save_file(name, await self._api.download(file_id))]
