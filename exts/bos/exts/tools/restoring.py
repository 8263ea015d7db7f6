"""Puts back the files of one checkpoint."""

import contextlib
import os
import stat
from pathlib import Path

from bos.core import StoreError, store_errors, write_atomically
from bos.exts.tools.manifests import Entry, Manifest, discard, original_of
from bos.exts.tools.versions import version_at


def restore(folder: Path, manifest: Manifest, force: bool) -> dict[str, str]:
    files = manifest["files"]
    current = {real: version_at(real) for real in files}
    pending = {
        real: entry
        for real, entry in files.items()
        if current[real] != entry["original"] or _has_other_mode(real, entry)
    }
    changed = [
        real
        for real, entry in pending.items()
        if entry["disturbed"] or current[real] not in (entry["original"], *entry["expected"])
    ]
    if changed and not force:
        raise StoreError(
            f"Nothing was undone, because something else has since changed {', '.join(changed)}. "
            "To lose those changes too, add --force."
        )
    originals = {real: _original(folder, real, entry) for real, entry in pending.items()}
    done = {real: _put_back(real, originals[real], entry) for real, entry in pending.items()}
    remove_empty([each for entry in files.values() for each in entry["new_folders"]])
    discard(folder)
    return {real: done.get(real, "unchanged") for real in files}


def remove_empty(folders: list[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def _has_other_mode(real: str, entry: Entry) -> bool:
    is_watched = entry.get("restores_mode", False) and os.path.isfile(real)
    return is_watched and stat.S_IMODE(os.stat(real).st_mode) != entry["mode"]


def _original(folder: Path, real: str, entry: Entry) -> bytes | None:
    if os.path.realpath(real) != real or (os.path.exists(real) and not os.path.isfile(real)):
        raise StoreError(f"Nothing was undone, because {real} is no longer a plain file. Move it away, and try again.")
    return original_of(folder, entry)


def _put_back(real: str, content: bytes | None, entry: Entry) -> str:
    with store_errors("restore", real):
        if content is None:
            os.unlink(real)
            return "removed"
        write_atomically(real, content, mode=entry["mode"])
        if entry.get("restores_mode"):
            os.chmod(real, entry["mode"])
        return "restored"
