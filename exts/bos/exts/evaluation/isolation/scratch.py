"""Temporary folders that do not outlast their process."""

import asyncio
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from bos import posix
from bos.core import run_in_thread, store_errors

_PREFIX = "bos-copy-"
_REMOVE = 'rm -rf -- "$0" || { chmod -R u+rwX "$0"; sleep 1; rm -rf -- "$0"; }'
_NEW_SECONDS = 60


@contextlib.asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """A watchdog removes it. If that is killed too, as by a power cut, the next call does."""
    await run_in_thread(_sweep)
    with store_errors("write", tempfile.gettempdir()):
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    lock = os.open(folder, os.O_RDONLY)
    try:
        posix.lock(lock, shared=True)
        watchdog = _shell(f"read _; {_REMOVE}", folder)  # its input ends when BOS does, however BOS ends
        try:
            yield folder
        finally:
            await asyncio.shield(run_in_thread(watchdog.communicate))
    finally:
        os.close(lock)


def _shell(script: str, folder: Path) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["/bin/sh", "-c", script, folder],
        env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **posix.OWN_SESSION,
    )


def _sweep() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # it is in use, another user's, or gone
            lock = os.open(folder, os.O_RDONLY | posix.NO_FOLLOW | posix.ONLY_FOLDER)
            try:
                status = os.fstat(lock)
                # A new folder is not locked yet.
                is_old = status.st_mtime < time.time() - _NEW_SECONDS
                if status.st_uid == posix.own_user() and is_old and posix.lock(lock, wait=False):
                    _shell(_REMOVE, folder).communicate()
            finally:
                os.close(lock)
