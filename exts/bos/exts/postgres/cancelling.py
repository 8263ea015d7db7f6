"""Ends tasks that use the pool."""

import asyncio
from typing import Any

_CANCEL_AGAIN_SECONDS = 3


async def end(*tasks: asyncio.Future[Any] | None) -> None:
    """Cancel until they have ended: on Python 3.11, the pool loses a cancellation that comes with a connection."""
    while unfinished := [task for task in tasks if task and task.cancel()]:
        await asyncio.wait(unfinished, timeout=_CANCEL_AGAIN_SECONDS)
