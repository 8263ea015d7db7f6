"""`gateway.state`: how a command finds the running gateway.

The gateway holds a lock on the very file that it wrote, until it exits. So a file that is not locked is stale,
whichever process has its pid now, and even while a new gateway already holds `gateway.lock`.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from bos import posix
from bos.config import Workspace
from bos.config.workspace import DATA_DIRECTORY, Recipe
from bos.core import BosError, check_format, data_folder, write_atomically
from bos.core.cache import digest

_FILE = "gateway.state"


class NotRunning(BosError):
    def __init__(self, bos_dir: Path) -> None:
        super().__init__(f"No gateway is running in {bos_dir}. Start one with: boscli gateway start")


class Options(NamedTuple):
    """How a gateway was started, which is all that a restart needs."""

    source: str | None
    cwd: str
    flags: Sequence[str]
    reload: bool
    port: int | None

    @classmethod
    def of(cls, workspace: Workspace, reload: bool = False, port: int | None = None) -> "Options":
        assert workspace.recipe
        return cls(*workspace.recipe, reload, port)

    def load(self) -> Workspace:
        return Recipe(self.source, self.cwd, self.flags).load()


class State(NamedTuple):
    pid: int
    port: int
    host: str
    url: str
    workspace_dir: str
    key_variable: str
    envfiles: list[str]
    options: Options

    def as_json(self) -> str:
        return json.dumps({"v": 1, **self._asdict(), "options": self.options._asdict()})

    @classmethod
    def from_json(cls, text: str | bytes) -> "State":
        check_format(fields := json.loads(text), _FILE)
        fields.pop("v", None)
        return cls(**{**fields, "options": Options(**fields["options"])})


@contextlib.contextmanager
def published(workspace: Workspace, state: State) -> Iterator[None]:
    if workspace.is_project:
        with contextlib.suppress(OSError):  # a home that is read-only
            write_atomically(_pointer(workspace), os.fsencode(workspace.bos_dir), durable=False)
    write_atomically(file := workspace.bos_dir / _FILE, state.as_json().encode(), mode=0o600)
    posix.lock(os.open(file, os.O_RDWR))  # never closed: its release tells `stop` of the exit
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


def gateway_folder(workspace: Workspace) -> Path:
    """Its `bos_dir`; or the one that it had when its gateway started, if that still runs."""
    is_for_this_run = workspace.sources.layer_of(DATA_DIRECTORY).kind in ("environment", "flag")
    if workspace.is_project and not (is_for_this_run or running(workspace.bos_dir)):
        with contextlib.suppress(OSError):
            if running(earlier := Path(os.fsdecode(_pointer(workspace).read_bytes()))):
                return earlier
    return workspace.bos_dir


def _pointer(workspace: Workspace) -> Path:
    return data_folder() / "gateways" / digest(str(workspace.config_dir))[:32]


def is_held(file: BinaryIO) -> bool:
    return not posix.lock(file.fileno(), shared=True, wait=False)


@contextlib.contextmanager
def live_file(bos_dir: Path) -> Iterator[BinaryIO | None]:
    with contextlib.ExitStack() as opened:
        file = None
        with contextlib.suppress(FileNotFoundError):
            file = opened.enter_context(open(bos_dir / _FILE, "rb"))
        yield file if file and is_held(file) else None


def running(bos_dir: Path) -> State | None:
    with live_file(bos_dir) as file:
        return State.from_json(file.read()) if file else None


@contextlib.contextmanager
def changing(bos_dir: Path) -> Iterator[None]:
    """Held by a gateway while it starts or stops, so that another start waits for the outcome."""
    bos_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(bos_dir / "gateway.start.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        posix.lock(descriptor)
        yield
    finally:
        posix.unlock_and_close(descriptor)


def settled(bos_dir: Path) -> State | None:
    """Like `running`, once any start or stop that is under way has ended."""
    with changing(bos_dir):
        return running(bos_dir)
