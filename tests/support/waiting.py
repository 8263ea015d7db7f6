"""Waiting for a condition, and failing if it never holds."""

import asyncio
import inspect
import time

_SECONDS = 30


async def eventually(look):
    """What `look`, which may be async, first gives that is true."""
    async with asyncio.timeout(_SECONDS):
        while not (found := await seen if inspect.isawaitable(seen := look()) else seen):
            await asyncio.sleep(0.01)
    return found


def wait_until(condition):
    deadline = time.monotonic() + _SECONDS
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
