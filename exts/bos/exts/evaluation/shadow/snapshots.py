"""The workspace's files as a turn found them."""

import os
import stat

from bos import posix
from bos.exts.evaluation.shadow.timing import DELEGATING_TOOL
from bos.exts.tools.contract import PathPolicy, is_within

# Named, because `read_only` also covers tools that send text away. A subagent's own calls are seen one by one.
TOOLS_WITHIN_THE_CHAT = (DELEGATING_TOOL, "LoadSkill", "SearchTools", "Tasks", "Plan")


class Unsafe(Exception):
    """Why a turn cannot be replayed faithfully, or kept safely."""


class TooLarge(Unsafe):
    """A file does not fit."""


def place_of(policy: PathPolicy, path: str) -> str | None:
    """Its path from the workspace. None for what is free to read but is not the project's, such as a cut result."""
    try:
        real, objection = policy.resolve(path), policy.objection(path)
    except (ValueError, OSError, RecursionError):
        raise Unsafe(f"{path[:200]!r} is not a valid path") from None
    if objection:
        raise Unsafe(f"the turn used {path[:200]}, which {objection}")
    is_own = is_within(real, policy.workspace) and not is_within(real, policy.outputs)
    return policy.display(real).removeprefix("./") if is_own else None


def text_at(workspace: str, place: str, max_bytes: int, since: float | None = None) -> str | None:
    """Not yet redacted; None if there is no such file. It must not have changed after `since`."""
    try:
        descriptor = os.open(f"{workspace}/{place}", os.O_RDONLY | posix.NO_WAIT | posix.NO_FOLLOW)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Unsafe(f"{place} is not a plain file")
            if since is not None and status.st_ctime > since:
                raise Unsafe(f"another tool changed {place} before it could be captured")
            if status.st_size > max_bytes:
                raise TooLarge(f"with {place}, the capture is over max_capture_bytes")
            return os.read(descriptor, status.st_size).decode()
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Unsafe(f"{place} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Unsafe(f"{place} is not UTF-8 text, so it cannot be redacted") from None
