"""Finds the files of the workspace that a folder belongs to. None of them is read."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bos.core.errors import ConfigError
from bos.core.extensions.stamps import listing
from bos.core.folders import config_folder

NO_WORKSPACE = "No BOS workspace found. Run boscli init, cd into a workspace, or set BOS_CONFIG."
PROJECT_FILES = ("bos.json", ".bos.json", "bos.toml", ".bos.toml")
"""The names of a folder's config files, lowest layer first."""


class Found(NamedTuple):
    root: Path
    config: Path | None
    """Its `.bos/config.toml`."""
    project_files: list[Path]

    def owner(self, file: Path) -> Path:
        """The folder whose trust covers a project file: a repository inside the workspace is someone else's work."""
        return next(each for each in file.parents if each == self.root or is_repository(each))

    @property
    def folders_to_trust(self) -> list[Path]:
        return list(dict.fromkeys([self.root, *map(self.owner, self.project_files)]))


def find_workspace(start: str | os.PathLike[str]) -> Found | None:
    folder = Path(start).resolve()
    upwards = [folder, *folder.parents]
    for each in upwards:
        if os.path.isfile(config := each / ".bos" / "config.toml"):
            return workspace_at(config, folder)
    home = Path(os.path.realpath(os.path.expanduser("~")))
    last = next((each for each in upwards if is_repository(each) or home in (each, each.parent)), upwards[-1])
    files = _project_files(folders_down(last, folder))
    return Found(files[0].parent, None, files) if files else None


def workspace_at(config: Path, start: Path) -> Found:
    root = config.parent.parent.resolve()
    return Found(root, config, _project_files(folders_down(root, start)))


def folders_down(root: Path, start: Path) -> list[Path]:
    return [each for each in (*reversed(start.parents), start) if each.is_relative_to(root)] or [root]


def config_from_environment() -> Path | None:
    if not (value := os.environ.get("BOS_CONFIG")):
        return None
    path = Path(value).expanduser()
    if not (path.is_absolute() and os.path.isfile(path)):
        raise ConfigError(f"BOS_CONFIG is {value!r}, which is not the absolute path of a file. Correct or unset it.")
    return path


def misnamed(expected: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file that would be one of these but for its letter case or an editor's `.txt`, and that one."""
    by_folder: dict[Path, dict[str, Path]] = {}
    for path in expected:
        by_folder.setdefault(path.parent, {})[path.name] = path
    for folder, paths in by_folder.items():
        for name in listing(str(folder)):
            if (meant := paths.get(name.lower().removesuffix(".txt"))) and not os.path.lexists(meant):
                yield folder / name, meant


def is_repository(folder: Path) -> bool:
    return os.path.exists(f"{folder}/.git")


def _project_files(folders: Sequence[Path]) -> list[Path]:
    files = [each / name for each in folders for name in PROJECT_FILES if os.path.isfile(f"{each}{os.sep}{name}")]
    return [file for file in files if file.parent != config_folder().resolve()]
