"""JSON files in the user's cache folder. Whatever happens to them costs time only."""

import contextlib
import hashlib
import time
from pathlib import Path
from typing import Any

import orjson

from bos.core.atomic import write_atomically
from bos.core.folders import cache_folder

_UNUSED_AFTER_SECONDS = 30 * 86400
_MAX_VERDICTS = 500


def digest(*parts: object) -> str:
    """The SHA-256 of the parts' `repr`, in hex. Stored files are named by it, so it never changes."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


def _path(name: str) -> Path:
    return cache_folder() / "index" / f"{name}.json"


def read_cache(name: str) -> Any:
    """What `write_cache` stored, or None. The checksum turns any damage into a miss."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        checksum, value = orjson.loads(_path(name).read_bytes())
        if checksum == hashlib.sha256(orjson.dumps(value)).hexdigest():
            return value
    return None


def write_cache(name: str, value: Any) -> None:
    """Keep JSON for later runs. A failure is ignored."""
    path = _path(name)
    with contextlib.suppress(OSError, orjson.JSONEncodeError):
        content = orjson.dumps([hashlib.sha256(orjson.dumps(value)).hexdigest(), value])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, content, durable=False)
        for other in path.parent.iterdir():
            if other.stat().st_mtime < time.time() - _UNUSED_AFTER_SECONDS:
                other.unlink()


class Verdicts:
    """Digests of values that pydantic accepted unchanged, so that a warm start need not import it."""

    def __init__(self) -> None:
        self._accepted: list[str] = read_cache("accepted") or []

    def __contains__(self, key: str) -> bool:
        return key in self._accepted

    def add(self, *keys: str) -> None:
        if new := [key for key in keys if key not in self]:
            self._accepted = [*self._accepted[-_MAX_VERDICTS:], *new]
            write_cache("accepted", self._accepted)
