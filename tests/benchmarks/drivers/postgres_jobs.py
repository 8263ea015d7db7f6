"""Prints a median in milliseconds: of `insert`, a committed PostgreSQL insert; or of `start`, enqueue to handler."""

import asyncio
import os
import statistics
import sys
import time

import psycopg

from drivers.jobs import PROMPT, REPEATS, start

CONFIG = {"harness": {"job_runner": "PostgresJobRunner"}}


async def insert():
    async with await psycopg.AsyncConnection.connect(os.environ["BOS_POSTGRES_DSN"], autocommit=True) as connection:
        await connection.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, payload text)")
        for _ in range(REPEATS):
            began = time.perf_counter()
            await connection.execute("INSERT INTO plain (payload) VALUES (%s)", [PROMPT])
            yield time.perf_counter() - began


async def main(name, folder):
    times = insert() if name == "insert" else start(folder, CONFIG, lock="chat")
    print(1000 * statistics.median([each async for each in times]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
