"""The listing that each chat last knew. Chats that knew the same one are hard links to one file."""

import contextlib
import hashlib
import os
import time

from bos.core import Services, file_stem, write_atomically
from bos.exts.workspace.listing import Listing

_KEPT_SECONDS = 30 * 86400
_KEPT_BYTES = 64 * 2**20
_KEPT_CHATS = 10_000
_PRUNE_EVERY_SECONDS = 600


class Snapshots:
    def __init__(self, services: Services) -> None:
        self._warn = services.registry.warn
        self._root = os.path.join(os.path.realpath(services.workspace), "")
        self._chats = os.path.join(services.bos_dir, "snapshots", "chats", "")
        self._shared = os.path.join(services.bos_dir, "snapshots", "latest", "")
        self._last: tuple[Listing, bytes] | None = None
        self._last_shared: tuple[Listing, str] | None = None
        self._pruned_at = 0.0

    def of_chat(self, chat_id: str) -> Listing | None:
        return self._read(self._chats + file_stem(chat_id))

    def save(self, chat_id: str, listing: Listing) -> None:
        path = self._chats + file_stem(chat_id)
        try:
            if not self._link(listing, path):
                _remove(path)
                if not self._link(listing, path):
                    self._write(listing, path)
            self._prune_if_due()
        except OSError as error:
            self._warn(f"Changed files go unreported: cannot write {self._chats}: {error.strerror}.", fault=False)

    def forget(self, chat_id: str) -> None:
        _remove(self._chats + file_stem(chat_id))
        for entry in _entries(self._shared):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_nlink == 1:
                    _remove(entry.path)

    def _read(self, path: str) -> Listing | None:
        try:
            with open(path, "rb") as file:
                content = file.read()
        except OSError:
            return None
        if not (self._last and self._last[1] == content):
            # A preset's chats are those of every folder that it ran in.
            if (listing := Listing.decode(content)) and listing.root != self._root:
                return None
            if not listing:
                self._unshare()  # or the damaged file would be linked again
                return None
            self._last = listing, content
        return self._last[0]

    def _link(self, listing: Listing, path: str) -> bool:
        try:
            os.link(self._shared_path(listing), path)
        except OSError:
            return False
        return True

    def _shared_path(self, listing: Listing) -> str:
        if not (self._last_shared and self._last_shared[0] is listing):
            self._last_shared = listing, self._shared + hashlib.sha256(listing.encoded).hexdigest()[:32]
        return self._last_shared[1]

    def _write(self, listing: Listing, path: str) -> None:
        for folder in (self._chats, self._shared):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        write_atomically(path, listing.encoded, mode=0o600, durable=False)
        self._unshare()
        with contextlib.suppress(OSError):  # without hard links, each chat has a copy
            os.link(path, self._shared_path(listing))

    def _unshare(self) -> None:
        with contextlib.suppress(OSError):
            for entry in _entries(self._shared):
                _remove(entry.path)

    def _prune_if_due(self) -> None:
        marker, now = self._chats + ".pruned", time.time()
        if self._pruned_at <= now - _PRUNE_EVERY_SECONDS:
            with contextlib.suppress(FileNotFoundError):
                self._pruned_at = os.stat(marker).st_mtime
        if self._pruned_at > now - _PRUNE_EVERY_SECONDS:
            return
        write_atomically(marker, b"", durable=False)
        with contextlib.suppress(FileNotFoundError):  # another process is doing the same
            found = [(entry.stat(), entry.path) for entry in _entries(self._chats) if entry.path != marker]
            room, counted = _KEPT_BYTES, set()
            # Linking sets the change time, so it tells when a listing was last given to a chat.
            for count, (status, path) in enumerate(sorted(found, key=lambda each: -each[0].st_ctime)):
                room -= 0 if status.st_ino in counted else status.st_size
                counted.add(status.st_ino)
                if room < 0 or count >= _KEPT_CHATS or status.st_ctime < now - _KEPT_SECONDS:
                    _remove(path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        os.unlink(path)
