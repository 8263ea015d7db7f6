"""Prints a median in milliseconds: of `insert`, a committed SQLite insert; or of `start`, from enqueue to handler."""

import asyncio
import sqlite3
import statistics
import sys
import time
from contextlib import closing

from bos.core import job_queue
from bos.sdk import BosApp

REPEATS = 100
IDLE_SECONDS = 0.01
PROMPT = "Summarise the open TODO comments."


async def insert(folder):
    with closing(sqlite3.connect(f"{folder}/plain.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE jobs (id INTEGER PRIMARY KEY, payload TEXT)")
        for _ in range(REPEATS):
            began = time.perf_counter()
            db.execute("INSERT INTO jobs (payload) VALUES (?)", (PROMPT,))
            yield time.perf_counter() - began


async def start(folder, config=None, lock=None):
    """One app enqueues and another serves, so only the queue's own signal can wake the server."""
    starts, stopping = asyncio.Queue(), asyncio.Event()

    async def work(job):
        starts.put_nowait(time.perf_counter())

    async with BosApp(config or {}, bos_dir=folder) as client, BosApp(config or {}, bos_dir=folder) as server:
        queue, served = await job_queue(client.services), await job_queue(server.services)
        serving = asyncio.create_task(served.serve("work", work, concurrency=1, stopping=stopping))
        for _ in range(REPEATS):
            await asyncio.sleep(IDLE_SECONDS)  # until the server is idle
            began = time.perf_counter()
            await queue.enqueue("work", PROMPT, lock=lock)
            yield await starts.get() - began
        stopping.set()
        await serving


async def main(name, folder):
    print(1000 * statistics.median([each async for each in {"insert": insert, "start": start}[name](folder)]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
