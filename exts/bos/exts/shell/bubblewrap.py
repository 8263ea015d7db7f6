"""A sandbox made of Linux namespaces, through bubblewrap."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from bos.core import ConfigError, Services, config_folder, data_folder
from bos.exts.shell.contract import pep_sandbox
from bos.exts.shell.quarantine import config_under
from bos.exts.tools.contract import AUTHORED_FOLDERS

_Access: TypeAlias = Literal["write", "read", "hide", "scratch"]

# Root keeps its capabilities unless told otherwise, and could undo the mounts with them.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--setenv", "TMPDIR", "/tmp")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
# They hold the sockets of Docker, D-Bus and the like, which a read-only mount would leave usable.
_SCRATCH = ("/tmp", "/var/tmp", "/run")
_AUTHORED = (*AUTHORED_FOLDERS, "tests", ".gitignore")


@pep_sandbox(name="Bubblewrap")
def bubblewrap(
    argv: list[str],
    cwd: Path,
    services: Services,
    network: bool = False,
    writable: Sequence[Path] = (),
    read_only: Sequence[Path] = (),
    hidden: Sequence[Path] = (),
) -> list[str]:
    """Only the workspace is writable, BOS's secrets and state are hidden, and there is no network."""
    workspace = services.workspace
    if services.bos_dir.resolve() == workspace:
        raise ConfigError(f"BOS's state cannot be hidden while it is in {workspace} itself. Keep the config in .bos/.")
    services.bos_dir.mkdir(parents=True, exist_ok=True)  # else what BOS stores there later would show
    homes = [services.bos_dir, workspace / ".bos"]
    # They hold keys, logins, and the chats of other workspaces.
    user_wide = [each for each in (config_folder(), data_folder()) if not workspace.is_relative_to(each.resolve())]
    authored = [home / name for home in homes for name in _AUTHORED]
    layers: list[tuple[_Access, Sequence[Path]]] = [
        ("scratch", [Path(each) for each in _SCRATCH]),
        ("read", [Path("/etc/resolv.conf"), Path(sys.prefix)]),  # they may be in a scratch folder or the workspace
        ("write", [workspace, *writable]),
        (
            "read",
            [*authored, *_extension_files(services), *_git_controls(workspace / ".git"), *read_only],
        ),
        ("hide", [*homes, *user_wide, *services.private_paths, *hidden]),
    ]
    plan = {path.resolve(): access for access, paths in layers for path in paths if path.exists()}
    # Only where they are writable: mounting one, or where a link of that name leads, must not show what is hidden.
    config = (path.resolve() for path in (*services.config_paths, *config_under(workspace)) if path.exists())
    plan |= {path: "read" for path in config if _access_to(path, plan) == "write"}
    program = _program(services, [path for path, access in plan.items() if access == "write"])
    sharing = ["--share-net"] if network else []
    return [program, *_ISOLATION, *sharing, *_SYSTEM, *_mounts(_pinned(plan)), "--chdir", str(cwd), "--", *argv]


def _program(services: Services, writable: list[Path]) -> str:
    """Never one that a sandboxed command could have put on the PATH."""
    folders = (Path(each).resolve() for each in os.get_exec_path(services.env) if os.path.isabs(each))
    safe = [str(folder) for folder in folders if not any(map(folder.is_relative_to, writable))]
    if program := shutil.which("bwrap", path=os.pathsep.join(safe)):
        return program
    raise ConfigError("bwrap is not on the PATH. It needs Linux; on Debian, run: apt-get install bubblewrap")


def _extension_files(services: Services) -> Iterator[Path]:
    """Each file's whole folder, which it may import from, unless that would take in the workspace."""
    yield from (path for path in services.code_paths if path.exists() and not services.workspace.is_relative_to(path))
    for state in services.registry.modules:
        if (file := Path(state.module.origin.name)).is_absolute():
            yield file if services.workspace.is_relative_to(file.parent.resolve()) else file.parent


def _git_controls(git: Path) -> Iterator[Path]:
    """What makes git run programs, later and outside the sandbox."""
    if git.is_file():
        yield git
    elif git.is_dir():
        (git / "hooks").mkdir(exist_ok=True)  # only what exists can be mounted
        yield from (git / name for name in ("hooks", "config", "config.worktree", "modules", "worktrees"))


def _pinned(plan: dict[Path, _Access]) -> dict[Path, _Access]:
    """Also mount the folders above a protected path, so that none can be renamed and replaced."""
    pins: dict[Path, _Access] = {
        folder: "write" for path in plan for folder in path.parents if _access_to(folder, plan) == "write"
    }
    return pins | plan


def _access_to(path: Path, plan: dict[Path, _Access]) -> _Access:
    return next((plan[each] for each in (path, *path.parents) if each in plan), "read")


def _mounts(plan: dict[Path, _Access]) -> list[str]:
    mounts: list[str] = []
    seals: list[str] = []
    for path, access in sorted(plan.items()):  # a folder comes before what is in it
        if access in ("write", "read"):
            mounts += ["--bind" if access == "write" else "--ro-bind", str(path), str(path)]
        elif access == "scratch":
            mounts += ["--tmpfs", str(path)]
        elif path.is_dir():
            mounts += ["--tmpfs", str(path)]
            seals += ["--remount-ro", str(path)]
        elif _access_to(path.parent, plan) != "hide":
            mounts += ["--ro-bind", os.devnull, str(path)]
    return mounts + seals
