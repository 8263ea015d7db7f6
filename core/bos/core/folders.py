"""The user-wide folders."""

import os
from pathlib import Path

import platformdirs


def config_folder() -> Path:
    """It holds the user's bos.toml."""
    folder = os.environ.get("BOS_GLOBAL_CONFIG") or Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "bos")
    return Path(folder).expanduser().absolute()


def data_folder() -> Path:
    """For state that belongs to no workspace."""
    return Path(os.environ.get("BOS_GLOBAL_DATA") or os.environ.get("BOS_HOME") or "~/.bos").expanduser().absolute()


def cache_folder() -> Path:
    """For what can be made again."""
    return data_folder() / "cache" if os.environ.get("BOS_GLOBAL_DATA") else platformdirs.user_cache_path("bos")


def user_folders() -> dict[str, Path]:
    return {"config": config_folder(), "data": data_folder(), "cache": cache_folder()}
