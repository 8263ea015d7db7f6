import asyncio
from contextlib import closing

import pytest

from bos.core import StoreError
from bos.exts.postgres.database import Database

STEPS = ["CREATE TABLE notes (text text)", "INSERT INTO notes VALUES ('100%'); INSERT INTO notes VALUES ('b')"]


async def test_nodes_that_start_together_migrate_once_and_an_older_one_is_refused(dsn):
    async def start(steps):
        async with Database(dsn).opened() as database:
            await database.migrate("notes", steps)
            return await database.query("SELECT count(*) FROM notes")

    assert await asyncio.gather(*(start(STEPS[:1]) for _ in range(5))) == [[(0,)]] * 5
    with pytest.raises(StoreError, match="nothere"):
        await start([*STEPS, "SELECT nothere"])
    assert await asyncio.gather(*(start(STEPS) for _ in range(5))) == [[(2,)]] * 5
    with pytest.raises(StoreError, match=r"version 2 of the 'notes' tables.*Upgrade BOS"):
        await start(STEPS[:1])


async def test_the_pool_outlives_a_restart(postgres_server, dsn, caplog):
    async with Database(dsn).opened() as database:
        await asyncio.gather(*(database.query("SELECT pg_sleep(0.02)") for _ in range(8)))
        await asyncio.to_thread(postgres_server.restart)
        async with database.pool.connection() as connection:
            assert await (await connection.execute("SELECT 1")).fetchone() == (1,)
    assert "discarding" not in caplog.text


async def test_a_cancellation_that_comes_with_a_connection_is_kept(dsn):
    async with Database(dsn).opened() as database:
        pool = database.pool
        held = [await pool.getconn() for _ in range(pool.max_size)]
        for steps in range(6):
            waiting = asyncio.create_task(pool.getconn())
            await asyncio.sleep(0.005)
            await pool.putconn(held.pop())
            for _ in range(steps):
                await asyncio.sleep(0)
            was_cancelled = waiting.cancel()
            await asyncio.wait([waiting])
            assert waiting.cancelled() == was_cancelled
            held.append(await pool.getconn(5) if was_cancelled else waiting.result())
        for each in held:
            await pool.putconn(each)


async def test_a_cancelled_connect_closes_its_socket():
    callers = asyncio.Queue()
    async with await asyncio.start_server(lambda *streams: callers.put_nowait(streams), "127.0.0.1", 0) as silent:
        port = silent.sockets[0].getsockname()[1]
        connecting = asyncio.create_task(Database(f"host=127.0.0.1 port={port}").connect())
        reader, writer = await callers.get()
        with closing(writer):
            await reader.read(1)
            connecting.cancel()
            # The kept traceback holds the connection, so the garbage collector cannot be what closes it.
            with pytest.raises(asyncio.CancelledError) as _kept:
                await connecting
            await asyncio.wait_for(reader.read(), 10)
            assert reader.at_eof()
