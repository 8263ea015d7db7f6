"""Which file gave each part of a configuration."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bos.core.errors import Problem
from bos.core.tables import leaves


class ConfigLayer(NamedTuple):
    kind: Literal["user", "preset", "workspace", "project", "environment", "flag"]
    source: str
    table: Mapping[str, Any]
    folder: Path
    """Where its relative paths start."""
    file: Path | None = None


class Sources:
    def __init__(self, layers: Sequence[ConfigLayer], main: ConfigLayer) -> None:
        self._highest_first = layers[::-1]
        self.main = main
        """It stands for whatever no layer sets."""

    def layer_of(self, key: str) -> ConfigLayer:
        """The highest layer that sets the dotted key, or else the most of the way to it."""
        names = re.sub(r"\[\d+\].*", "", key).split(".")
        deepest = max(self._highest_first, key=lambda layer: _depth(layer.table, names))
        return deepest if _depth(deepest.table, names) else self.main

    def problem(self, key: str, message: str) -> Problem:
        return Problem(self.layer_of(key).source, key, message)

    def path(self, written: str, key: str = "", *, start: Path | None = None) -> Path:
        """A path, from the folder of the file that wrote it. `key` is its dotted key, or the end of that.

        `start` stands in for the folder of `.bos/config.toml`, for a key whose paths are the project's own files.
        """
        layer = next(self._writers(written, key), self.main)
        is_own = layer is self.main or layer.kind in ("workspace", "preset")
        return (start if start and is_own else layer.folder) / os.path.expanduser(written)

    def _writers(self, written: str, key: str) -> Iterator[ConfigLayer]:
        for layer in self._highest_first if key else ():
            for names, value in leaves(layer.table):
                values = value if isinstance(value, list) else [value]
                if written in values and f".{'.'.join(names)}".endswith(f".{key}"):
                    yield layer


def anchored(value: Any, key: str, sources: Sources) -> Any:
    """With each `Path` in it made absolute."""
    if isinstance(value, Path):
        return sources.layer_of(key).folder / value.expanduser()
    if isinstance(value, dict):
        return {name: anchored(item, f"{key}.{name}", sources) for name, item in value.items()}
    return [anchored(item, f"{key}[0]", sources) for item in value] if isinstance(value, list) else value


def _depth(table: Any, names: Sequence[str]) -> int:
    return 1 + _depth(table[names[0]], names[1:]) if names and isinstance(table, Mapping) and names[0] in table else 0
