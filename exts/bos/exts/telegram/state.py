"""Which BOS chat a Telegram conversation is in, and what else a bot remembers across restarts."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from bos.core import StoreError, check_format, run_in_thread, store_errors, write_atomically

_VERSION = 1
_BATCH = 100  # the most updates that Telegram sends at once, and so the most that it can repeat


class Place(NamedTuple):
    chat: int
    topic: int | None = None

    def __str__(self) -> str:
        return f"{self.chat}.t{self.topic}" if self.topic else str(self.chat)


def place_of(chat_id: str | None) -> Place | None:
    match = re.fullmatch(r"(-?\d+)(?:\.t(\d+))?(?:\.n\d+)?", chat_id or "")
    return Place(int(match[1]), int(match[2]) if match[2] else None) if match else None


class BotState:
    """It keeps update ids and not an offset: after a quiet week, Telegram's ids may start lower."""

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            with store_errors("read", file):
                saved = json.loads(file.read_bytes()) if file.exists() else {"chats": {}, "handled": []}
            check_format(dict(saved), file, _VERSION)
            self._chats: dict[str, str] = dict(saved["chats"])
            self.handled: list[int] = list(saved["handled"])
        except (ValueError, LookupError, TypeError):
            raise StoreError(f"{file} is damaged. Delete it; conversations go back to their first chat.") from None

    def chat_id(self, place: Place) -> str:
        return self._chats.get(str(place), str(place))

    def start_chat(self, place: Place, message_id: int) -> None:
        self._chats[str(place)] = f"{place}.n{message_id}"

    async def save(self, update_id: int) -> None:
        self.handled = [*self.handled, update_id][-_BATCH:]
        content = json.dumps({"v": _VERSION, "chats": self._chats, "handled": self.handled}).encode()
        with store_errors("write", self._file):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            await run_in_thread(lambda: write_atomically(self._file, content, mode=0o600))
