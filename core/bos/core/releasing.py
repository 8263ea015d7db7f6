"""Makes locked files durable and lets them go. Those that end together share a thread and their folder's sync."""

import asyncio
import contextlib
import os
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bos import posix
from bos.core.files import is_at
from bos.core.threads import call_in_thread

_MAX_BATCH = 32  # on a network disk, each file's sync is a round trip that the rest of its batch waits for


class LockedFile(NamedTuple):
    descriptor: int
    path: str
    is_empty: bool
    is_new_name: bool
    unchanged_bytes: int


_Batch = list[tuple[LockedFile, asyncio.Future[None]]]
_open_batches: WeakKeyDictionary[asyncio.AbstractEventLoop, _Batch] = WeakKeyDictionary()


def release(file: LockedFile) -> None:
    """An empty file is deleted."""
    try:
        if file.is_empty and is_at(file.descriptor, file.path):
            os.unlink(file.path)
    finally:
        posix.unlock_and_close(file.descriptor)


def sync_and_release(file: LockedFile) -> asyncio.Future[None]:
    """It finishes even if nobody waits for it any more."""
    loop = asyncio.get_running_loop()
    if (batch := _open_batches.get(loop)) is None or len(batch) >= _MAX_BATCH:
        batch = _open_batches[loop] = []
        loop.call_soon(_start, loop, batch)
    batch.append((file, done := loop.create_future()))
    return done


def _start(loop: asyncio.AbstractEventLoop, batch: _Batch) -> None:
    _open_batches.pop(loop, None)

    def settle(errors: list[OSError | None] | None, failure: BaseException | None) -> None:
        for number, (_, done) in enumerate(batch):
            error = errors[number] if errors else failure
            if not done.done():
                done.set_exception(error) if error else done.set_result(None)

    files = [file for file, _ in batch]
    try:
        call_in_thread(lambda: _sync_and_release_all(files), settle)
    except RuntimeError:  # no thread is to be had, and the locks must still go
        settle(_sync_and_release_all(files), None)


def _sync_and_release_all(files: list[LockedFile]) -> list[OSError | None]:
    """What went wrong with each."""
    for file in files[1:]:  # so that the disk works on all at once, and the first sync leaves little for the rest
        with contextlib.suppress(OSError):
            posix.start_writing(file.descriptor, file.unchanged_bytes)
    errors: list[OSError | None] = []
    synced_folders = set()
    for file in files:
        try:
            try:
                os.fsync(file.descriptor)
                if file.is_new_name and (folder := os.path.dirname(file.path)) not in synced_folders:
                    _sync_folder(folder)
                    synced_folders.add(folder)
            finally:
                release(file)
            errors.append(None)
        except OSError as error:
            errors.append(error)
    return errors


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
