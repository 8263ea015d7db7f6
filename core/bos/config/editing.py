"""Changes keys of a config file, keeping its comments and line endings."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from bos.config.layers import dotted, nested, user_config_file
from bos.config.workspace import Workspace
from bos.core import BosError, ConfigError, cache_folder, write_atomically
from bos.core.sources import ConfigLayer
from bos.core.tables import copied, value_at


def own_layers(workspace: Workspace) -> list[ConfigLayer]:
    """The files that belong to the workspace, and not to the user or a preset."""
    return [layer for layer in workspace.layers if layer.file and layer.kind in ("workspace", "project")]


def layer_to_edit(workspace: Workspace, names: Sequence[str], *, for_user: bool = False) -> ConfigLayer:
    """The highest of the workspace's own files that has the key, and else its main one."""
    if for_user:
        file = user_config_file()
        known = (layer for layer in workspace.layers if layer.file == file)
        return next(known, ConfigLayer("user", str(file), {}, file.parent, file))
    if not (own := own_layers(workspace)):
        raise ConfigError("A preset cannot be changed. Make a workspace with `boscli init`, or use --global.")
    return next((layer for layer in reversed(own) if value_at(layer.table, names) is not None), own[0])


def with_layer(workspace: Workspace, changed: ConfigLayer) -> Workspace:
    layers = [changed if layer.file == changed.file else layer for layer in workspace.layers]
    return workspace.with_layers(layers if changed.file in workspace.files else [changed, *layers])


def with_value(config: Mapping[str, Any], names: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy with the key that `names` lead to set, or for None, removed."""
    _put(changed := copied(dict(config)), names, value)
    return dict(changed)


def save_value(path: str | Path, names: Sequence[str], value: Any) -> None:
    """As `with_value`, in a file."""
    file = Path(path)
    with _editing(file, dotted(names)):
        write_atomically(file, _edited(file, _text_of(file), names, value).encode(), mode=0o600)


class FileEdit(NamedTuple):
    """A config file's text, and what it would be after some changes."""

    file: Path
    old: str
    new: str

    @classmethod
    def of(cls, file: Path, changes: Sequence[tuple[Sequence[str], Any]]) -> "FileEdit":
        with _editing(file, ", ".join(dotted(names) for names, _ in changes)):
            old = new = _text_of(file)
            for names, value in changes:
                new = _edited(file, new, names, value)
        if old.endswith("\n") and new.strip():  # a removed last table leaves the blank line that was over it
            new = new.rstrip("\r\n") + old[len(old.rstrip("\r\n")) :]
        return cls(file, old, new)

    def require_unedited(self) -> None:
        with _editing(self.file, "it"):
            self._compare()

    def _compare(self) -> None:
        if _text_of(self.file) != self.old:
            raise BosError(f"{self.file} was edited meanwhile, so it is left as it is. Try again.")

    def save(self) -> None:
        with _editing(self.file, "it"):
            self._compare()
            write_atomically(self.file, self.new.encode(), mode=0o600)


@contextmanager
def _editing(file: Path, what: str) -> Iterator[None]:
    from filelock import FileLock
    from tomlkit.exceptions import TOMLKitError

    try:
        (locks := cache_folder()).mkdir(parents=True, exist_ok=True)
        if not os.access(locks, os.W_OK):  # as in an image with a read-only home
            locks = file.parent
        with FileLock(locks / "config-edits.lock"):  # or one of two edits at once is lost
            yield
    except (TOMLKitError, OSError, TypeError, ValueError) as error:
        raise BosError(f"{file} is unchanged: {error}. Edit {what} by hand.") from None


def _text_of(file: Path) -> str:
    return file.read_bytes().decode("utf-8-sig") if file.exists() else ""


def _edited(file: Path, text: str, names: Sequence[str], value: Any) -> str:
    return (_edited_json if file.suffix.lower() == ".json" else _edited_toml)(text, names, value)


def _edited_json(text: str, names: Sequence[str], value: Any) -> str:
    return json.dumps(with_value(json.loads(text), names, value), indent=2, ensure_ascii=False) + "\n"


def _edited_toml(text: str, names: Sequence[str], value: Any) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    expected = with_value(document.unwrap(), names, value)
    _put(document, names, value)
    if value is None:
        document = tomlkit.parse(_with_next_comment(text, document.as_string()))
    # A table added beside dotted keys can capture the keys that follow it.
    if _leaves(tomlkit.parse(edited := document.as_string()).unwrap()) != _leaves(expected):
        raise ValueError("the edit would change other keys")
    return edited.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else edited


def _with_next_comment(before: str, after: str) -> str:
    """tomlkit removes, with a table, the comment that stands over the next one."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old[::-1], new[::-1], strict=False))))
    header = next((at for at in range(len(old) - same, len(old)) if old[at].lstrip().startswith("[")), None)
    if header is None or "".join(old[len(old) - same : header]).strip():
        return after
    comment = list(takewhile(lambda line: line.lstrip().startswith("#"), old[:header][::-1]))[::-1]
    at = len(new) - (len(old) - header)
    return "".join([*new[:at], *comment, *new[at:]])


def _put(table: Any, names: Sequence[str], value: Any) -> None:
    name, *rest = names
    if rest and name in table:
        if not isinstance(table[name], Mapping):
            raise ConfigError(f"{name} is not a table, so it has no {rest[0]}. Check the key.")
        _put(table[name], rest, value)
    elif value is None:
        table.pop(name, None)
    else:
        table[name] = nested(rest, value)


def _leaves(value: Any) -> Any:
    """Without empty tables: one that was only implied goes with its last key."""
    if not isinstance(value, dict):
        return value
    return {key: kept for key, item in value.items() if (kept := _leaves(item)) != {}}
