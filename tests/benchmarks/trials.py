"""Ways to measure a contestant. Each is a generator that warms up, then yields one verified sample per repeat."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

from arena import HERE, Failure, deadline
from dialogue import ANSWER, Task
from fake_plugins import tool_name, write_plugins

MAXRSS_PER_MB = 1 << (20 if sys.platform == "darwin" else 10)
WARM_UP_CHATS = 20
DRIVERS = {"PYTHONPATH": str(HERE)}


def ask_once(arena, contestant, env, task, options=()):
    command = contestant.command
    if not command:
        command, env = ("python", "-m", f"drivers.{contestant.driver}"), env | DRIVERS
    started = time.perf_counter()
    with arena.process([*command, *options, task.prompt], env, subprocess.DEVNULL) as process:
        output, megabytes = finish(process)
        elapsed = time.perf_counter() - started
        manner = arena.verify(turns=1, steps=task.steps)
        if output != ANSWER:
            raise Failure(f"output {output!r}")
    return {"ms": elapsed * 1000, "MB": megabytes, **manner}


def finish(process):
    """Its output and its peak memory."""
    with deadline(process):
        output = process.stdout.read().strip()
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise Failure(f"exit code {process.returncode}, output {output!r}")
    return output, usage.ru_maxrss / MAXRSS_PER_MB


def large(arena, contestant, *, name, with_rg=True):
    """Wall time of one call on a large input, in a new process whose start-up is not counted, and its peak memory."""
    folder, env = arena.folder(), arena.new_home(contestant) | DRIVERS
    if not with_rg:
        env["PATH"] = env["PATH"].partition(os.pathsep)[0]

    def run(action):
        with arena.process(["python", "-m", "drivers.large", action, name, folder], env, subprocess.DEVNULL) as process:
            return finish(process)

    try:
        run("make")
        run("time")
        while True:
            milliseconds, megabytes = run("time")
            yield {"ms": float(milliseconds), "MB": megabytes}
    finally:
        shutil.rmtree(folder)


def ask(arena, contestant, *, first_run=False):
    """Wall time and peak memory of a process that asks one question. A first run has an empty home and cache."""
    env = arena.new_home(contestant)
    ask_once(arena, contestant, env, Task())
    while True:
        yield ask_once(arena, contestant, arena.new_home(contestant) if first_run else env, Task())


def ask_with_plugins(arena, contestant, *, count):
    """The same with plugins installed. The warm-up calls the tool of one, to prove that they work."""
    site, tool, option = arena.folder(), tool_name(count - 1), contestant.plugins.tool_option
    write_plugins(site, contestant.plugins, count)
    env = arena.new_home(contestant) | {"PYTHONPATH": str(site)}
    ask_once(arena, contestant, env, Task(steps=2, tool=tool), (option, tool) if option else ())
    while True:
        yield ask_once(arena, contestant, env, Task(offered=0 if option else count))


def run_round(arena, driver, load):
    with suppress(BrokenPipeError):  # a dead driver is reported below, with its log
        os.write(driver.stdin.fileno(), f"{json.dumps(load)}\n".encode())
    with deadline(driver):
        seconds = driver.stdout.readline()
    manner = arena.verify(turns=load.chats * (load.untimed_turns + load.turns), steps=load.steps)
    if not seconds:
        raise Failure("the driver stopped")
    return *map(float, seconds.split()), manner


def cpu(arena, contestant, *, load, per_step=False, with_wall=False, driver_name=None):
    """CPU per turn or step, in one long-lived process."""
    units = load.chats * load.turns * (load.steps if per_step else 1)
    command = ["python", "-m", "drivers", driver_name or contestant.driver]
    with arena.process(command, arena.new_home(contestant) | DRIVERS, subprocess.PIPE) as driver:
        run_round(arena, driver, load._replace(chats=min(load.chats, WARM_UP_CHATS)))
        while True:
            seconds, wall, manner = run_round(arena, driver, load)
            yield {"ms": seconds * 1000 / units, **manner} | ({"wall ms": wall * 1000 / units} if with_wall else {})
