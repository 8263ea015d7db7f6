"""Files that hold state: safe names, safe opening, and errors that give the next step."""

import errno
import os
import re
import stat
from pathlib import Path

from bos import posix
from bos.core.errors import StoreError
from bos.core.folders import DEFAULT_DATA_FOLDER

_UNSAFE_BYTE = re.compile(rb"[^a-z0-9._-]|\A\.")
_MAX_STEM = 200
_NEXT_STEPS = {
    errno.ENOSPC: "Free some disk space, then try again.",
    errno.EDQUOT: "Free some disk space, then try again.",
    errno.EFBIG: "Raise the limit on file size (`ulimit -f`).",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`).",
}


def file_stem(name: str, *, hashed: bool = False) -> str:
    """A file name for any string, distinct even where the file system ignores case.

    It is percent-encoded; or, if `hashed` or too long, it ends in `~` and 32 hex digits and cannot be decoded.
    """
    raw = name.encode("utf-8", "surrogatepass")
    stem = _UNSAFE_BYTE.sub(lambda match: b"%%%02x" % match[0][0], raw).decode()
    if not hashed and 0 < len(stem) <= _MAX_STEM:
        return stem
    import hashlib

    return f"{stem[:40]}~{hashlib.sha256(raw).hexdigest()[:32]}"


class store_errors:
    """A `with` block that turns an `OSError` into a `StoreError` that gives the next step."""

    def __init__(self, action: str, path: str | Path) -> None:
        self._action, self._path = action, path

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            is_at_home = Path(self._path).is_relative_to(os.path.expanduser(DEFAULT_DATA_FOLDER))
            move = "set BOS_HOME to" if is_at_home else "configure"
            step = _NEXT_STEPS.get(error.errno or 0, f"Check the path and its permissions, or {move} another folder.")
            raise StoreError(f"Cannot {self._action} {self._path}: {error.strerror}. {step}") from error


def open_regular(path: str, flags: int) -> tuple[int, os.stat_result]:
    descriptor = os.open(path, flags | posix.NO_WAIT, 0o600)  # opening a FIFO must not wait
    if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file")
    return descriptor, status


def open_to_append(path: str) -> tuple[int, os.stat_result]:
    """A missing file, and its folder, are made private."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
    try:
        return open_regular(path, flags)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        return open_regular(path, flags)


def is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
