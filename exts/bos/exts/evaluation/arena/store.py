"""Rounds on disk: a folder for each, with `round.json` and the changed files' contents, named by their digests."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from bos import posix
from bos.core import Services, StoreError, did_you_mean, store_errors, write_atomically
from bos.exts.evaluation.arena.options import options_of
from bos.exts.evaluation.arena.rounds import VERSION, Round, StoredVersion, UnknownRound, candidate_of
from bos.exts.evaluation.isolation.changes import MAX_CHANGED_BYTES

LAST = "last"
_KEPT_ROUNDS = 200
_FILE = "round.json"
_RUNNING = "running"
_CHAT_ID = re.compile(rb'"chat_id": ("(?:[^"\\]|\\.)*")')
_HEAD_BYTES = 4096


class Rounds:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._folder = services.bos_dir / "arena" / "rounds"

    def all(self) -> Iterator[Round]:
        """Newest first."""
        return self._readable(self._folders())

    def _readable(self, folders: Iterable[Path]) -> Iterator[Round]:
        """One that cannot be read is reported and passed over."""
        for folder in folders:
            try:
                yield self._read(folder)
            except StoreError as error:
                self._services.registry.warn(str(error), fault=False)

    def here(self) -> Iterator[Round]:
        """A preset keeps the rounds of every folder that it ran in."""
        return (each for each in self.all() if self._is_here(each))

    def get(self, round_id: str) -> Round:
        if round_id == LAST:
            if newest := next(self.here(), None):
                return newest
            raise UnknownRound("There are no rounds yet. Start one with: boscli arena run")
        return self._read(self._folder_of(round_id))

    def _is_here(self, round_: Round) -> bool:
        workspace = self._services.workspace
        return self._folder.is_relative_to(workspace) or round_["workspace"] == str(workspace)

    def require_here(self, round_: Round) -> None:
        if not self._is_here(round_):
            raise UnknownRound(f"Round {round_['id']} ran in {round_['workspace']}. Go there to accept it.")

    @contextlib.contextmanager
    def running(self, round_: Round) -> Iterator[None]:
        """Store a new round. It counts as interrupted if it is still running when the block or the process ends."""
        folder = self._folder / f"{time.time_ns():020}-{round_['id']}"
        with store_errors("write", folder):
            self._prune()
            folder.mkdir(mode=0o700, parents=True)
            mark = open(folder / _RUNNING, "wb")  # noqa: SIM115
        with mark:
            posix.lock(mark.fileno())
            self._write(folder, round_)
            yield

    @contextlib.asynccontextmanager
    async def changing(self, round_id: str) -> AsyncIterator[Round]:
        """The round, to change in place. It is saved if the block succeeds, and other processes wait."""
        folder = self._folder_of(self.get(round_id)["id"])
        with store_errors("read", folder):
            lock = os.open(folder, os.O_RDONLY)
        try:
            while not posix.lock(lock, wait=False):
                await asyncio.sleep(0.02)
            yield (round_ := self._read(folder))
            self._write(folder, round_)
        finally:
            posix.unlock_and_close(lock)

    def keep(self, round_id: str, content: bytes) -> str:
        digest = _digest(content)
        with store_errors("write", folder := self._folder_of(round_id)):
            write_atomically(folder / digest, content, mode=0o600, durable=False)
        return digest

    def content(self, round_id: str, digest: str) -> bytes:
        folder = self._folder_of(round_id)
        with contextlib.suppress(OSError):
            if _digest(content := (folder / digest).read_bytes()) == digest:
                return content
        raise _damaged(folder)

    def forget_chat(self, chat_id: str) -> None:
        # Each request in OpenAI's format erases a chat, so this must not parse every round's diffs.
        suspects = (name for name in self._names() if _may_be_of(f"{self._folder}/{name}/{_FILE}", chat_id))
        for round_ in self._readable(self._folder / name for name in suspects):
            if round_["chat_id"] == chat_id:
                shutil.rmtree(self._folder_of(round_["id"]), ignore_errors=True)

    def _folders(self) -> list[Path]:
        return sorted((file.parent for file in self._folder.glob(f"*-*/{_FILE}")), reverse=True)

    def _names(self) -> list[str]:
        return [name for name in os.listdir(self._folder) if "-" in name] if self._folder.is_dir() else []

    def _folder_of(self, round_id: str) -> Path:
        ids = {name.partition("-")[2]: name for name in self._names()}
        if round_id not in ids:
            hint = did_you_mean(round_id, ids, list_choices=False) or " List them with: boscli arena list"
            raise UnknownRound(f"There is no round {round_id!r}.{hint}")
        return self._folder / ids[round_id]

    def _read(self, folder: Path) -> Round:
        with store_errors("read", folder):
            is_running = _is_running(folder)  # first: a round is saved before its mark is let go
            try:
                round_: Round = json.loads((folder / _FILE).read_bytes())
                version = round_["version"]
            except (ValueError, TypeError, KeyError):
                raise _damaged(folder) from None
        if version != VERSION:
            raise StoreError(f"The round in {folder} has format {version}, which this BOS cannot read. Upgrade it.")
        if not round_.keys() >= Round.__required_keys__:
            raise _damaged(folder)
        if round_["status"] == "running" and not is_running:
            round_["status"] = "interrupted"
        if self._is_undone(round_):
            round_["status"], round_["accepted"], round_["auto_select"] = "open", None, None
        return round_

    def _is_undone(self, round_: Round) -> bool:
        """Whether every file that the accepted candidate changed is as it was before."""
        if not (round_["accepted"] and self._is_here(round_)):
            return False
        changes = candidate_of(round_, round_["accepted"])["changes"]
        return bool(changes) and all(_holds(self._services.workspace / each["path"], each["old"]) for each in changes)

    def _write(self, folder: Path, round_: Round) -> None:
        with store_errors("write", folder):
            write_atomically(folder / _FILE, json.dumps(round_).encode(), mode=0o600)

    def _prune(self) -> None:
        oldest = f"{max(int((time.time() - options_of(self._services)['retention_days'] * 86400) * 1e9), 0):020}"
        for count, folder in enumerate(self._folders(), 1):
            if (count >= _KEPT_ROUNDS or folder.name < oldest) and not _is_running(folder):
                shutil.rmtree(folder, ignore_errors=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _may_be_of(path: str, chat_id: str) -> bool:
    """False if there is no round there, or its first bytes name another chat."""
    try:
        with open(path, "rb", 0) as file:
            found = _CHAT_ID.search(file.read(_HEAD_BYTES))
        return not found or json.loads(found[1]) == chat_id
    except (OSError, ValueError) as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


def _holds(path: Path, version: StoredVersion | None) -> bool:
    try:
        status = path.lstat()
        if not version or status.st_mode != version["mode"] or status.st_size > MAX_CHANGED_BYTES:
            return False
        return _digest(path.read_bytes()) == version["digest"]
    except OSError as error:
        return not version and isinstance(error, FileNotFoundError)


def _is_running(folder: Path) -> bool:
    try:
        with open(folder / _RUNNING, "rb") as mark:
            return not posix.lock(mark.fileno(), shared=True, wait=False)
    except FileNotFoundError:
        return False


def _damaged(folder: Path) -> StoreError:
    return StoreError(f"The round in {folder} is damaged. Remove that folder.")
