"""Starts and stops the gateway's process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from bos import posix
from bos.cli.gateway.state import Options, State, is_held, live_file, running, settled
from bos.core import BosError, ConfigError

_START_SECONDS = 180
_STOP_SECONDS = 90


class Started(NamedTuple):
    state: State
    is_new: bool
    warnings: list[str]


def start_detached(options: Options) -> Started:
    """Returns once a gateway serves."""
    # The options go by a pipe, since a `--set` may hold a key and anyone can read arguments.
    # -P: a file in the workspace must not stand in for a library.
    command = [sys.executable, "-P", "-m", "bos.cli.gateway.daemon"]
    with subprocess.Popen(
        command,
        cwd=options.cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **posix.OWN_SESSION,
    ) as process:
        try:
            output, errors = process.communicate(json.dumps(options).encode(), _START_SECONDS)
        except (KeyboardInterrupt, subprocess.TimeoutExpired) as error:
            posix.signal_group(process.pid)
            if isinstance(error, KeyboardInterrupt):
                raise
            raise BosError(f"The gateway did not start in {_START_SECONDS} s. See: boscli gateway logs") from None
    try:
        report = json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        reason = errors.decode(errors="replace").strip() or "See: boscli gateway logs"
        raise BosError(f"The gateway died while it started. {reason}") from None
    if "error" in report:
        raise (ConfigError if report["in_config"] else BosError)(report["error"])
    return Started(State.from_json(report["state"]), report["is_new"], report["warnings"])


def stop(bos_dir: Path, *, force: bool = False) -> State | None:
    """Returns the gateway that was running, once it has exited."""
    if not running(bos_dir):
        settled(bos_dir)  # one may be starting
    with live_file(bos_dir) as file:
        if not file:
            return None
        state = State.from_json(file.read())
        with contextlib.suppress(ProcessLookupError):
            os.kill(state.pid, posix.KILL if force else signal.SIGTERM)
        deadline = time.monotonic() + _STOP_SECONDS
        while is_held(file):
            if time.monotonic() > deadline:
                raise BosError(f"The gateway has not stopped in {_STOP_SECONDS} s. Run: boscli gateway stop --force")
            time.sleep(0.02)
    return state
