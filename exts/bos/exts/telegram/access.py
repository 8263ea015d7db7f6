"""Who may use a channel."""

import time
from collections.abc import Collection
from pathlib import Path

from bos.core import check_format, decode_line, encode_line, file_stem, store_errors, write_atomically

_VERSION = 1
_QUIET_SECONDS = 600
_MOST_STRANGERS = 20


class Access:
    """A paired user is a file, so the command and a running gateway need no lock and no reload."""

    def __init__(self, bos_dir: Path, channel_id: str, listed: Collection[int]) -> None:
        self.listed = listed
        self._folder = bos_dir / "telegram" / "paired" / file_stem(channel_id)
        self._told: dict[int, float] = {}

    def allows(self, user_id: int) -> bool:
        return user_id in self.listed or self._is_paired(user_id)

    def _is_paired(self, user_id: int) -> bool:
        if not (file := self._folder / str(user_id)).is_file():
            return False
        with store_errors("read", file):
            check_format(decode_line(file.read_bytes()) or {}, file, _VERSION)
        return True

    def paired(self) -> list[int]:
        return sorted(int(each.name) for each in self._folder.glob("*") if each.name.isdecimal())

    def pair(self, user_id: int) -> None:
        if self._is_paired(user_id):
            return
        with store_errors("write", self._folder):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._folder / str(user_id), encode_line({"v": _VERSION}), mode=0o600)

    def unpair(self, user_id: int) -> None:
        with store_errors("write", self._folder):
            (self._folder / str(user_id)).unlink(missing_ok=True)

    def may_tell(self, stranger: int) -> bool:
        """Replies to strangers are rationed, or they could use up the bot's rate limit."""
        now = time.monotonic()
        self._told = {user: when for user, when in self._told.items() if now - when < _QUIET_SECONDS}
        if stranger in self._told or len(self._told) >= _MOST_STRANGERS:
            return False
        self._told[stranger] = now
        return True
