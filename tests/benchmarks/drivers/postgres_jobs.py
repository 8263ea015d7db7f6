"""Prints a median in milliseconds: of `insert`, a committed PostgreSQL insert; or of `start`, enqueue to handler."""

import asyncio
import os
import statistics
import sys
import time

import psycopg

from bos.core import job_queue
from bos.sdk import BosApp
from drivers.jobs import PROMPT, REPEATS

CONFIG = {"harness": {"job_runner": "PostgresJobRunner"}}


async def insert():
    async with await psycopg.AsyncConnection.connect(os.environ["BOS_POSTGRES_DSN"], autocommit=True) as connection:
        await connection.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload text)")
        for _ in range(REPEATS):
            began = time.perf_counter()
            await connection.execute("INSERT INTO plain (payload) VALUES (%s)", [PROMPT])
            yield time.perf_counter() - began


async def start(folder):
    """One app enqueues and another serves, so only the server's notice can wake the worker."""
    starts, stopping = asyncio.Queue(), asyncio.Event()

    async def work(job):
        starts.put_nowait(time.perf_counter())

    async with BosApp(CONFIG, bos_dir=folder) as client, BosApp(CONFIG, bos_dir=folder) as server:
        queue, served = await job_queue(client.services), await job_queue(server.services)
        serving = asyncio.create_task(served.serve("work", work, concurrency=1, stopping=stopping))
        for _ in range(REPEATS):
            began = time.perf_counter()
            await queue.enqueue("work", PROMPT, lock="chat")
            yield await starts.get() - began
            await asyncio.sleep(0.01)  # until the worker is idle
        stopping.set()
        await serving


async def main(name, folder):
    times = insert() if name == "insert" else start(folder)
    print(1000 * statistics.median([each async for each in times]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
