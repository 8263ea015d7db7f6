"""The clipboard's text, through whichever of the usual programs this desktop has."""

import asyncio
import contextlib
import shutil
from collections.abc import Mapping
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from bos import posix
from bos.core import Secrets, TurnContext, printable

_TIMEOUT_SECONDS = 1
_OWN_SURFACES = ("cli", "tui")
# Each with the variable that it needs.
_READERS = [
    ("PATH", ["pbpaste"]),
    ("WAYLAND_DISPLAY", ["wl-paste", "--no-newline", "--type", "text"]),
    ("DISPLAY", ["xclip", "-out", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--output", "--clipboard"]),
]
_PASSED_ON = ("PATH", "HOME", "LANG", "DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")


class Clipboard(NamedTuple):
    status: str
    text: str = ""


async def read_clipboard(turn: TurnContext, limit: int) -> Clipboard:
    """Only for the person at this machine: anyone else who can start a turn could have it read back."""
    if turn.parent or turn.metadata.get("surface") not in _OWN_SURFACES or "requester" in turn.metadata:
        return Clipboard("not_local")
    env = {name: value for name in _PASSED_ON if (value := turn.services.env.get(name))}
    command = next(
        (each for needed, each in _READERS if needed in env and shutil.which(each[0], path=env.get("PATH"))), None
    )
    if command is None:
        return Clipboard("unavailable")
    try:
        # More than is kept, so that a secret at the cut is still recognised.
        data = await _start_of_output(command, env, 4 * limit + Secrets.MAX_LENGTH)
    except TimeoutError:
        return Clipboard("timed_out")
    except OSError:
        return Clipboard("unavailable")
    text = "" if b"\0" in data else turn.services.secrets.redact(data.decode(errors="replace")).strip()
    return Clipboard("included", printable(text)[:limit]) if text else Clipboard("empty")


async def _start_of_output(command: list[str], env: Mapping[str, str], size: int) -> bytes:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env=env, **posix.OWN_SESSION
    )
    assert process.stdout
    try:
        return await asyncio.wait_for(process.stdout.readexactly(size), _TIMEOUT_SECONDS)
    except asyncio.IncompleteReadError as end:
        return end.partial
    finally:
        posix.signal_group(process.pid)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _TIMEOUT_SECONDS)
