"""Which folders' configuration and code the user has agreed to run."""

import hashlib
import os
from pathlib import Path

from bos.core.folders import data_folder


def _marker(folder: Path) -> Path:
    # One file for each folder, so that two commands at once cannot lose each other's change.
    return data_folder() / "trusted" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()


def is_trusted(folder: Path) -> bool:
    return os.environ.get("BOS_TRUST_WORKSPACE") == "1" or os.path.isfile(_marker(folder))


def trust(folder: Path) -> None:
    marker = _marker(folder)
    marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.write_bytes(os.fsencode(folder.resolve()))


def revoke(folder: Path) -> None:
    _marker(folder).unlink(missing_ok=True)


def trusted_folders() -> list[Path]:
    return sorted(Path(os.fsdecode(marker.read_bytes())) for marker in (data_folder() / "trusted").glob("*"))
