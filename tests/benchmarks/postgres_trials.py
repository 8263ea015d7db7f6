"""A turn on a real PostgreSQL, which waits for the disk at each commit."""

import dataclasses
import sys

from arena import HERE, Failure
from trials import cpu

sys.path.append(str(HERE.parent))
from support.postgres import MISSING, PostgresServer, binaries


def turn(arena, contestant, *, load, stored_chats=0):
    if not binaries():
        raise Failure(MISSING)
    with PostgresServer(durable=True) as server:
        env = {**contestant.env, "BOS_POSTGRES_DSN": server.dsn(), "STORED_CHATS": str(stored_chats)}
        contestant = dataclasses.replace(contestant, env=env)
        yield from cpu(arena, contestant, load=load, with_wall=True, driver_name="bos_postgres")
