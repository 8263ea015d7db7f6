"""Copies ignored folders, such as node_modules, that a command needs."""

import os
import shutil
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from bos.core import BosError
from bos.exts.evaluation.isolation.listing import is_own
from bos.exts.evaluation.isolation.snapshots import Snapshot

DEPENDENCIES = ("node_modules", ".venv", "venv")
MAX_BYTES = 4 * 2**30
# These name the project's folder. Left alone, they would have a test run the real code instead of the copy's.
_POINTERS = ("*.pth", "*.egg-link", "*/__editable__*.py", "*/bin/*", "*/.bin/*")
_MAX_POINTER_BYTES = 65_536


def _found(snapshot: Snapshot, names: Sequence[str]) -> list[str]:
    folders = {"", *("".join(name.rpartition("/")[:2]) for name in snapshot.entries)}
    paths = (folder + name for folder in folders for name in names)
    return [path for path in paths if os.path.lexists(f"{snapshot.policy.workspace}/{path}")]


def copy_dependencies(
    snapshot: Snapshot, names: Sequence[str], target: Path, relocate: Callable[[str], str], is_over: Callable[[], bool]
) -> None:
    """Whatever has one of `names`, in any folder of the snapshot. It blocks."""
    pending = [name for name in _found(snapshot, names) if (target / name).parent.is_dir()]
    room = MAX_BYTES
    while pending and not is_over():
        name = pending.pop()
        source, copy = Path(snapshot.policy.workspace, name), target / name
        if is_own(name) or snapshot.policy.is_secret(str(source)) or not os.path.lexists(source):
            continue
        if source.is_dir() and not source.is_symlink() and not copy.is_symlink():
            copy.mkdir(exist_ok=True)
            pending += [os.path.join(name, each) for each in os.listdir(source)]
        elif os.path.lexists(copy) or name in snapshot.entries:
            continue
        elif source.is_symlink():
            copy.symlink_to(snapshot.link_target(str(source)))
        elif source.is_file():
            if (room := room - (size := source.stat().st_size)) < 0:
                raise BosError(f"The ignored folders to copy ({', '.join(names)}) are over {MAX_BYTES // 2**30} GiB.")
            is_pointer = size <= _MAX_POINTER_BYTES and any(fnmatch(name, each) for each in _POINTERS)
            if is_pointer and b"\0" not in (content := source.read_bytes()):
                copy.write_bytes(os.fsencode(relocate(os.fsdecode(content))))
                shutil.copymode(source, copy)
            else:
                shutil.copy2(source, copy)
