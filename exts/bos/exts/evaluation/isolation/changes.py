"""How one file of a copy differs from the snapshot."""

import os
import stat
from collections.abc import Callable
from typing import Literal, NamedTuple

from bos.exts.tools.contract import unified_hunks

MAX_CHANGED_BYTES = 8 * 2**20
_MAX_DIFF_CHARACTERS = 100_000


class Version(NamedTuple):
    mode: int
    """With the type: a file or a link."""
    content: bytes | None
    """None if it is too large to keep."""


class FileChange(NamedTuple):
    path: str
    """Relative to the workspace."""
    old: Version | None
    new: Version | None

    @property
    def status(self) -> Literal["added", "changed", "removed"]:
        return "added" if self.old is None else "removed" if self.new is None else "changed"

    @property
    def problem(self) -> str | None:
        """Why it cannot be applied undoably."""
        versions = [each for each in (self.old, self.new) if each]
        if any(stat.S_ISLNK(each.mode) for each in versions):
            return "is a symbolic link"
        return "is too large to keep" if any(each.content is None for each in versions) else None

    @property
    def is_binary(self) -> bool:
        return any(b"\0" in each.content for each in (self.old, self.new) if each and each.content)

    def diff(self, redact: Callable[[str], str]) -> str:
        """Unified, and cut if it is long. Pass `services.secrets.redact`."""
        old, new = self.old, self.new
        lines = [f"--- {f'a/{self.path}' if old else os.devnull}", f"+++ {f'b/{self.path}' if new else os.devnull}"]
        if old and new and old.mode != new.mode:
            lines.append(f"mode {old.mode:o} -> {new.mode:o}")
        if self.problem or self.is_binary:
            lines.append(f"[This file {self.problem or 'is binary'}.]")
        else:
            # Redacted first: a diff's signs would disguise a secret.
            texts = (
                redact(each.content.decode(errors="replace")) if each and each.content else "" for each in (old, new)
            )
            lines += unified_hunks(*texts)
        text = "\n".join(lines)
        return text if len(text) <= _MAX_DIFF_CHARACTERS else f"{text[:_MAX_DIFF_CHARACTERS]}\n[The rest is left out.]"
