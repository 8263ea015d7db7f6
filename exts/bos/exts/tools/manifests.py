"""One turn's checkpoint on disk: a manifest, and a copy of each file, named by its version.

A workspace that holds its checkpoints may be moved or copied, so the paths in it are stored relative to that folder.
"""

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NotRequired, TypedDict

from bos.core import StoreError, check_format, store_errors, write_atomically
from bos.exts.tools.path_policy import is_within
from bos.exts.tools.versions import ABSENT, version_of

_VERSION = 1
_MANIFEST = "turn.json"


class Entry(TypedDict):
    original: str
    mode: int
    new_folders: list[str]
    expected: list[str]
    """The versions before and after the last write, since a crash can leave either."""
    disturbed: bool
    """Whether something else changed the file between two writes of the turn."""
    restores_mode: NotRequired[bool]


class Manifest(TypedDict):
    chat_id: str
    workspace: str
    files: dict[str, Entry]


def load(folder: Path) -> Manifest | None:
    with store_errors("read", folder):
        try:
            manifest: Manifest = json.loads((folder / _MANIFEST).read_bytes())
            check_format(dict(manifest), folder, _VERSION)
            home = os.path.realpath(folder)
            return _with_paths(manifest, lambda path: os.path.normpath(os.path.join(home, path)))
        except FileNotFoundError:  # the process ended before the turn's first write
            return None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _damaged(folder) from None


def save(folder: Path, manifest: Manifest) -> None:
    home, workspace = os.path.realpath(folder), manifest["workspace"]
    if is_within(home, workspace):
        manifest = _with_paths(manifest, lambda p: os.path.relpath(p, home) if is_within(p, workspace) else p)
    write_atomically(folder / _MANIFEST, json.dumps({"v": _VERSION, **manifest}).encode(), mode=0o600)


def discard(folder: Path) -> None:
    with store_errors("remove", folder):
        (folder / _MANIFEST).unlink(missing_ok=True)  # first, so that half a checkpoint is none
        shutil.rmtree(folder)


def first_entry(folder: Path, real: str, old: bytes | None) -> Entry:
    if old is not None:
        write_atomically(folder / version_of(old), old, mode=0o600)
    return Entry(
        original=version_of(old),
        mode=0 if old is None else stat.S_IMODE(os.stat(real).st_mode),
        new_folders=[str(each) for each in Path(real).parents if not each.exists()],
        expected=[],
        disturbed=False,
    )


def original_of(folder: Path, entry: Entry) -> bytes | None:
    if entry["original"] == ABSENT:
        return None
    with contextlib.suppress(OSError):
        if version_of(content := (folder / entry["original"]).read_bytes()) == entry["original"]:
            return content
    raise _damaged(folder)


def _with_paths(manifest: Manifest, convert: Callable[[str], str]) -> Manifest:
    files: dict[str, Entry] = {
        convert(path): {**entry, "new_folders": [*map(convert, entry["new_folders"])]}
        for path, entry in manifest["files"].items()
    }
    return {**manifest, "workspace": convert(manifest["workspace"]), "files": files}


def _damaged(folder: Path) -> StoreError:
    return StoreError(f"The checkpoint {folder} is damaged. Remove that folder to go on without it.")
