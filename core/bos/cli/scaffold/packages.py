"""The package around the current folder."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from bos.config.layers import read_table
from bos.core import ConfigError
from bos.core.atomic import write_atomically

GROUP = "bos.exts"


class Package(NamedTuple):
    pyproject: Path
    entry_points: dict[str, str]
    name: str
    """The import name of the package that holds the first entry point."""
    folder: Path

    def add_entry_point(self, module: str) -> None:
        if module in self.entry_points:
            raise ConfigError(f"{self.pyproject} already has an entry point {module!r}. Choose another name.")
        # As bytes, so that the line endings stay as they are.
        document = tomlkit.parse(self.pyproject.read_bytes().decode("utf-8-sig"))
        table: Any = document
        table["project"]["entry-points"][GROUP][module] = f"{self.name}.{module}"
        write_atomically(self.pyproject, document.as_string().encode())


def enclosing_package() -> Package | None:
    """The nearest project with `bos.exts` entry points, unless a workspace is nearer."""
    for folder in Path.cwd(), *Path.cwd().parents:
        pyproject = folder / "pyproject.toml"
        match read_table(pyproject) if os.path.isfile(pyproject) else {}:
            case {"project": {"entry-points": {"bos.exts": dict(entry_points)}}} if entry_points:
                return _locate(pyproject, entry_points)
        if os.path.isfile(folder / ".bos" / "config.toml"):
            break
    return None


def _locate(pyproject: Path, entry_points: dict[str, str]) -> Package:
    module = str(next(iter(entry_points.values()))).partition(":")[0].strip()
    for name in filter(None, [module, module.rpartition(".")[0]]):
        for base in "src", ".":
            if (folder := pyproject.parent.joinpath(base, *name.split("."))).is_dir():
                return Package(pyproject, entry_points, name, folder)
    raise ConfigError(
        f"{pyproject} has the entry point {module}, but no package of it is in src/ or beside that file. "
        "Move it into one; or write to a workspace instead, with -c .bos/config.toml."
    )
