"""The user-wide folders."""

import contextlib
import functools
import logging
import os
import stat
from pathlib import Path

import platformdirs

from bos import posix
from bos.core.errors import ConfigError

DEFAULT_DATA_FOLDER = "~/.bos"


def config_folder() -> Path:
    """It holds the user's bos.toml."""
    folder = os.environ.get("BOS_GLOBAL_CONFIG") or Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "bos")
    return Path(folder).expanduser().absolute()


def data_folder() -> Path:
    """For state that belongs to no workspace."""
    named = os.environ.get("BOS_GLOBAL_DATA") or os.environ.get("BOS_HOME")
    folder = Path(named or DEFAULT_DATA_FOLDER).expanduser().absolute()
    return folder if named or _exists_or_can_be_made(folder) else _stand_in_for(folder)


def cache_folder() -> Path:
    """For what can be made again."""
    folder = platformdirs.user_cache_path("bos")
    is_usable = os.environ.get("XDG_CACHE_HOME") or _exists_or_can_be_made(folder)
    return folder if is_usable and not os.environ.get("BOS_GLOBAL_DATA") else data_folder() / "cache"


def user_folders() -> dict[str, Path]:
    return {"config": config_folder(), "data": data_folder(), "cache": cache_folder()}


def _exists_or_can_be_made(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    return nearest == folder or (os.path.isdir(nearest) and os.access(nearest, os.W_OK))


@functools.cache  # to warn once
def _stand_in_for(wanted: Path) -> Path:
    import tempfile

    folder = Path(tempfile.gettempdir(), f"bos-{posix.own_user()}")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    advice = "Set BOS_HOME to a folder that you can write."
    # It says which workspaces may run code, and anyone could have made it first.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != posix.own_user() or found.st_mode & 0o077:
        raise ConfigError(f"Cannot make {wanted}, and {folder} is not yours alone. {advice}")
    logging.getLogger("bos").warning("Cannot make %s. Using %s, which the system may clear. %s", wanted, folder, advice)
    return folder
