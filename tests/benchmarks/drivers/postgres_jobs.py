"""Prints a median in milliseconds: of a committed `insert` or `idle-insert`; or of `start`, enqueue to handler."""

import asyncio
import os
import statistics
import sys
import time

import psycopg

from drivers.jobs import IDLE_SECONDS, PROMPT, REPEATS, start

CONFIG = {"harness": {"job_runner": "PostgresJobRunner"}}


async def insert(pause):
    async with await psycopg.AsyncConnection.connect(os.environ["BOS_POSTGRES_DSN"], autocommit=True) as connection:
        await connection.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload text)")
        for _ in range(REPEATS):
            if pause:
                await asyncio.sleep(pause)
            began = time.perf_counter()
            await connection.execute("INSERT INTO plain (payload) VALUES (%s)", [PROMPT])
            yield time.perf_counter() - began


async def main(name, folder):
    times = start(folder, CONFIG, lock="chat") if name == "start" else insert(IDLE_SECONDS * (name == "idle-insert"))
    print(1000 * statistics.median([each async for each in times]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
