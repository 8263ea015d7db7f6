"""Text on its way in from files, users and models, and on its way out to a terminal."""

import re
from pathlib import Path
from typing import Any

from bos.core.errors import ConfigError, Problem

# C0 and C1 controls other than tab and newline, and the characters that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def clean_text(text: str) -> str:
    """Replace lone surrogates, which no store or provider accepts."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_json(value: Any) -> Any:
    """A copy of a JSON value with `clean_text` applied throughout."""
    if isinstance(value, str):
        return value if value.isascii() else clean_text(value)
    if isinstance(value, dict):
        table = {}
        for key, item in value.items():  # most are ASCII text, which needs no call
            key = key if type(key) is str and key.isascii() else clean_json(key)
            table[key] = item if type(item) is str and item.isascii() else clean_json(item)
        return table
    if isinstance(value, (list, tuple)):
        return [clean_json(item) for item in value]
    return value


def printable(text: str) -> str:
    """Spell out the control characters that a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def read_text(path: Path, *, max_bytes: int = 4 * 2**20) -> str:
    """Read a file that a user wrote, with or without a BOM or CRLF."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(Problem(str(path), "", f"cannot be read: {error.strerror}. Check the path.")) from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ConfigError(Problem(str(path), "", "is not UTF-8 text. Save it as UTF-8."))
    if len(text) > max_bytes:
        raise ConfigError(Problem(str(path), "", f"is larger than the limit of {max_bytes // 2**20} MiB."))
    return text
