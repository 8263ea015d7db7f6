"""A whole `boscli arena run`. Its verify command needs every copy to be complete."""

import dataclasses
import json
import subprocess
import time

from arena import Failure
from awareness_trials import workspace
from dialogue import ANSWER, Task
from trials import finish

FILES = 5000
SECONDS = 2
GIT = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")


def round_of(arena, contestant, *, candidates):
    with workspace(FILES, {"work/.bos/config.toml": ""}, with_git=True) as root:
        for file in (files := sorted(root.rglob("module_*.py"))):
            file.write_text(f"NAME = {file.stem!r}\n" * 100)
        for arguments in ("add", "."), ("commit", "--quiet", "--message", "Start"):
            subprocess.run([*GIT, *arguments], cwd=root, check=True)
        env = arena.new_home(contestant) | {"BOS_TRUST_WORKSPACE": "1"}
        arena = dataclasses.replace(arena, cwd=str(root))
        command = [
            *("boscli", "arena", "run", Task(seconds=SECONDS).prompt, "--json"),
            *("--verify", f"test -s {files[-1].relative_to(root)}"),
            *(f"--model=openai/mock-{number}" for number in range(candidates)),
        ]
        _timed(arena, command, env, candidates)
        while True:
            yield _timed(arena, command, env, candidates)


def _timed(arena, command, env, candidates):
    started = time.perf_counter()
    with arena.process(command, env, subprocess.DEVNULL) as process:
        output, megabytes = finish(process)
        elapsed = time.perf_counter() - started
        manner = arena.verify(turns=candidates, steps=1)
        if [(each["answer"], each["passed"]) for each in json.loads(output)["candidates"]] != [
            (ANSWER, True)
        ] * candidates:
            raise Failure(f"output {output!r}")
    return {"ms": elapsed * 1000, "MB": megabytes, **manner}
