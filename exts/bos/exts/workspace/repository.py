"""What a repository's files tell without running git."""

import os
import re
import stat

from bos.exts.workspace.notes import quoted


def repository_of(folder: str) -> str | None:
    """The top of the working tree that holds `folder`, a real path."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def branch_note(workspace: str, since: float) -> str | None:
    """Only if the branch was switched after `since`: a note on every turn would cost the provider's cache."""
    if not (repository := repository_of(workspace)):
        return None
    folder = os.path.join(repository, ".git")
    if elsewhere := re.fullmatch(r"gitdir: (.+)", text_of(folder).strip()):  # a linked working tree, or a submodule
        folder = os.path.join(repository, elsewhere[1])
    branch = re.fullmatch(r"ref: refs/heads/([^\s.]\S{0,199})", text_of(head := os.path.join(folder, "HEAD")).strip())
    return f"The git branch is now {quoted(branch[1])}." if branch and os.stat(head).st_mtime > since else None


def text_of(path: str, max_bytes: int = 4096) -> str:
    """Empty for what is not a plain file, since reading a pipe or a device may never end."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            return file.read(max_bytes).decode("utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return ""
