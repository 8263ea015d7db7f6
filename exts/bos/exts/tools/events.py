"""What the file tools report of each call: which file, and how it went, but none of its text."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bos.core import ToolContext
from bos.exts.logs.contract import EventRing

FILE_TOOL_EVENTS = EventRing("file_tool")


@contextmanager
def reported(context: ToolContext, path: str) -> Iterator[None]:
    call, started, outcome = context.call, time.monotonic(), "failed"
    fields = {"call_id": call.id, "tool": call.name, "path": path}
    FILE_TOOL_EVENTS.add("fired", context.turn, **fields)
    try:
        yield
        outcome = "ok"
    except asyncio.CancelledError:
        outcome = "cancelled"
        raise
    finally:
        duration = round((time.monotonic() - started) * 1000, 1)
        FILE_TOOL_EVENTS.add("action", context.turn, **fields, outcome=outcome, duration_ms=duration)
