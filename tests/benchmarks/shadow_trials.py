"""What capturing for shadow evals adds to a turn: the CPU of every thread, until the capture is on disk."""

import dataclasses
import json
import subprocess
from pathlib import Path

from arena import Failure
from trials import DRIVERS, run_round

ROUNDS = 8


def turn(arena, contestant, *, load, capture):
    """The best of a few short rounds, since the difference is smaller than the machine's slow spells."""
    contestant = dataclasses.replace(contestant, env={**contestant.env, "CAPTURE": "on" if capture else "off"})
    env = arena.new_home(contestant) | DRIVERS
    with arena.process(["python", "-m", "drivers", "bos_shadow"], env, subprocess.PIPE) as driver:
        run_round(arena, driver, load)
        turns = load.chats * (load.untimed_turns + load.turns)
        while True:
            _require_captures(Path(env["BOS_HOME"]), turns * capture)
            seconds, _, manner = min((run_round(arena, driver, load) for _ in range(ROUNDS)), key=lambda each: each[0])
            turns += ROUNDS * load.chats * (load.untimed_turns + load.turns)
            yield {"ms": seconds * 1000 / (load.chats * load.turns), **manner}


def _require_captures(home, count):
    lines = (line for file in home.glob("shadow/captures/*.jsonl") for line in file.read_bytes().splitlines())
    found = sum(json.loads(line)["replayable"] for line in lines)
    if found != count:
        raise Failure(f"{found} replayable captures, not {count}")
