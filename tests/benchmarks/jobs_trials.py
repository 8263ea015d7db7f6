"""How soon a queued job starts."""

import subprocess

from trials import DRIVERS, finish


def median_time(arena, contestant, *, of):
    env = arena.new_home(contestant) | DRIVERS
    while True:
        with arena.process(["python", "-m", "drivers.jobs", of, arena.folder()], env, subprocess.DEVNULL) as process:
            milliseconds, _ = finish(process)
        yield {"ms": float(milliseconds)}
