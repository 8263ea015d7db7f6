"""Which file gave each part of a configuration."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bos.core.errors import Problem
from bos.core.secrets import is_secret_name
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
        deepest = max(self._highest_first, key=lambda layer: _reach(layer.table, names))
        return deepest if _reach(deepest.table, names)[0] else self.main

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


def _reach(table: Any, names: Sequence[str], start: int = 0) -> tuple[int, bool]:
    """How many of `names` lead into the table, and whether the value there counts: "" clears only a secret."""
    if not isinstance(table, Mapping):
        return start, table != "" or is_secret_name(names[start - 1])
    # A name may have dots of its own, as that of a model does.
    ends = ((end, ".".join(names[start:end])) for end in range(start + 1, len(names) + 1))
    return max((_reach(table[name], names, end) for end, name in ends if name in table), default=(start, True))
