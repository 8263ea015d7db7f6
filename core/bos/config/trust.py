"""Which folders' configuration and code the user has agreed to run."""

import hashlib
import json
import os
from pathlib import Path

from bos.core.atomic import write_atomically
from bos.core.errors import ConfigError
from bos.core.folders import data_folder
from bos.core.formats import check_format

_VERSION = 1


def _marker(folder: Path) -> Path:
    # One file for each folder, so that two commands at once cannot lose each other's change.
    return data_folder() / "trusted" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()


def _folder_in(marker: Path) -> Path | None:
    """A marker that is missing or damaged trusts nothing."""
    try:
        stored = dict(json.loads(marker.read_bytes()))
        check_format(stored, marker, _VERSION)
        return Path(stored["folder"])
    except (OSError, ValueError, TypeError, KeyError):
        return None


def is_trusted(folder: Path) -> bool:
    return os.environ.get("BOS_TRUST_WORKSPACE") == "1" or _folder_in(_marker(folder)) is not None


def trust(folder: Path) -> None:
    if _folder_in(marker := _marker(folder)):
        return
    try:
        marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(marker, json.dumps({"v": _VERSION, "folder": str(folder.resolve())}).encode(), mode=0o600)
    except OSError as error:
        if not is_trusted(folder):
            advice = "Set BOS_HOME to a folder that you can write, or set BOS_TRUST_WORKSPACE=1."
            raise ConfigError(f"Cannot record trust in {marker.parent}: {error.strerror}. {advice}") from None


def revoke(folder: Path) -> None:
    _marker(folder).unlink(missing_ok=True)


def trusted_folders() -> list[Path]:
    return sorted(filter(None, map(_folder_in, (data_folder() / "trusted").glob("*"))))
