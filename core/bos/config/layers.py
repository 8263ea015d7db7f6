"""Reads the layers of a configuration, and merges them."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli

from bos.core.errors import ConfigError, Problem
from bos.core.folders import config_folder
from bos.core.secrets import is_secret_name
from bos.core.sources import ConfigLayer
from bos.core.tables import MAX_DEPTH, copied, is_too_deep
from bos.core.text import read_text

VARIABLE_PREFIX = "BOS__"
_DENY_LIST = re.compile(r"(disabled|deny|denied|redact)(_\w+)?")


def read_table(path: Path) -> dict[str, Any]:
    """A TOML file; or, by its name, a JSON one."""
    language = "JSON" if path.suffix.lower() == ".json" else "TOML"
    text = read_text(path)
    try:
        table = json.loads(text, object_pairs_hook=_unique) if language == "JSON" else tomli.loads(text)
        if not isinstance(table, dict):
            raise ValueError("it should be an object")
    except (ValueError, RecursionError) as error:
        raise ConfigError(Problem(str(path), "", f"is not valid {language}: {error}.")) from None
    require_shallow(table, str(path))
    table.pop("$schema", None)
    return table


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table or value is None:
            raise ValueError(f"the key {key!r} {'is null' if value is None else 'comes twice'}")
        table[key] = value
    return table


def require_shallow(value: object, source: str) -> None:
    if is_too_deep(value):
        raise ConfigError(Problem(source, "", f"is nested more than {MAX_DEPTH} levels deep. Flatten it."))


def user_config_file() -> Path:
    """The one that commands edit."""
    return (user_files() or [config_folder() / "bos.toml"])[-1]


def user_files() -> list[Path]:
    if os.path.isfile(config_folder()):
        raise ConfigError(f"{config_folder()} is a file. Set BOS_GLOBAL_CONFIG to the folder that holds bos.toml.")
    return [file for name in ("bos.json", "bos.toml") if os.path.isfile(file := config_folder() / name)]


def file_layer(kind: Any, file: Path, folder: Path | None = None) -> ConfigLayer:
    return ConfigLayer(kind, str(file), read_table(file), folder or file.parent, file)


def runtime_layers(flags: Sequence[str], folder: Path) -> Iterator[ConfigLayer]:
    for variable in sorted(name for name in os.environ if name.startswith(VARIABLE_PREFIX)):
        names = [each.lower() if each.isupper() else each for each in variable.split("__")[1:]]
        yield ConfigLayer("environment", variable, nested(names, parse_value(os.environ[variable])), folder)
    for flag in flags:
        key, equals, value = flag.partition("=")
        if not equals:
            raise ConfigError(f"--set {key[:200]} has no value. Write --set KEY=VALUE.")
        yield ConfigLayer("flag", "--set", nested(parse_key(key), parse_value(value)), folder)


def parse_key(key: str) -> list[str]:
    """A dotted key. As in TOML, a name that has a dot in it is quoted."""
    name = r"""(?:"([^"]+)"|'([^']+)'|([^.'"\s\[\]=]+))"""
    if not re.fullmatch(rf"{name}(?:\.{name}){{0,{MAX_DEPTH // 2}}}", key.strip()):
        raise ConfigError(f"{key[:200]!r} is not a key. Write one such as agent.defaults.model; a list is one value.")
    return ["".join(groups) for groups in re.findall(name, key)]


def dotted(names: Sequence[str]) -> str:
    return ".".join(name if re.fullmatch(r"[\w-]+", name) else json.dumps(name, ensure_ascii=False) for name in names)


def parse_value(text: str) -> Any:
    """TOML if it is that, and else the text itself."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with contextlib.suppress(ValueError, RecursionError):
        if (table := tomli.loads(f"value = [{text}]")).keys() == {"value"} and len(table["value"]) == 1:
            tomli.loads(f"value = {text.strip()}")  # in brackets, `1,` and `1]#` pass; without them, `1 # a` does
            return text if is_too_deep(table) else table["value"][0]
    return text


def nested(names: Sequence[str], value: Any) -> Any:
    return {names[0]: nested(names[1:], value)} if names else value


def _by_id(rows: list[Any]) -> dict[str, Any]:
    """Empty unless each row is a table with an `id` of its own."""
    found = {row["id"]: row for row in rows if isinstance(row, dict) and isinstance(row.get("id"), str)}
    return found if len(found) == len(rows) else {}


def merge_layers(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Tables and rows with ids merge, deny lists add up, "" clears only a secret, and any other later value wins."""
    merged: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            match merged.get(key), value:
                case dict(lower), dict():
                    merged[key] = merge_layers(lower, value)
                case list(lower), list() if _DENY_LIST.fullmatch(key):
                    merged[key] = [*lower, *(copied(item) for item in value if item not in lower)]
                case list(lower), list() if (low := _by_id(lower)) and (high := _by_id(value)):
                    merged[key] = list(merge_layers(low, high).values())
                case str(), "" if not is_secret_name(key):
                    pass
                case _:
                    merged[key] = copied(value)
    return merged
