"""How soon a queued job starts on a real PostgreSQL, which waits for the disk at each commit."""

import subprocess

from arena import Failure
from postgres_trials import MISSING, PostgresServer, binaries
from trials import DRIVERS, finish


def median_time(arena, contestant, *, of):
    if not binaries():
        raise Failure(MISSING)
    with PostgresServer(durable=True) as server:
        while True:
            env = arena.new_home(contestant) | DRIVERS | {"BOS_POSTGRES_DSN": server.new_database()}
            command = ["python", "-m", "drivers.postgres_jobs", of, arena.folder()]
            with arena.process(command, env, subprocess.DEVNULL) as process:
                milliseconds, _ = finish(process)
            yield {"ms": float(milliseconds)}
