"""For tests of queued runs and schedules."""

import os
from contextlib import asynccontextmanager

from bos.core import job_queue
from bos.gateway import Gateway
from bos.sdk import Workspace
from support.commands import write
from support.gateways import MODEL
from support.waiting import eventually

EXTENSION = """
    import asyncio
    from pathlib import Path
    from bos.core import ep_channel, ep_tool

    @ep_tool
    def Count() -> str:
        "Counts its calls."
        with open("count", "a") as file:
            file.write("x")
        return "counted"

    @ep_tool
    async def Hang() -> str:
        "Never returns."
        Path("hanging").touch()
        try:
            await asyncio.Event().wait()
        finally:
            Path("hanging").unlink()

    @ep_channel(name="Board")
    class Board:
        async def run(self, mailbox):
            while True:
                envelope = await mailbox.receive()
                with open("board", "a") as file:
                    file.write(f"{envelope.chat_id}: {envelope.content}\\n")
                await mailbox.acknowledge(envelope)
"""
WITH_BOARD = {"runtime": {"actors": {"main": {"agent": "BOS"}}, "channels": [{"type": "Board", "channel_id": "board"}]}}


def workspace(config=None):
    if not os.path.exists(".bos/extensions/parts.py"):
        write(".bos/extensions/parts.py", EXTENSION)
    return Workspace({**MODEL, **(config or {})}, bos_dir=".bos")


@asynccontextmanager
async def working(config=None):
    """A gateway with no HTTP server, which stops at once. Yields its runtime."""
    async with Gateway(workspace(config)) as gateway:
        gateway.drain_seconds = 0
        yield gateway.current


async def ended(services, job_id):
    async def look():
        job = await (await job_queue(services)).job(job_id)
        return job and job.ended_at and job

    return await eventually(look)
