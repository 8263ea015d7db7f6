"""What a repository's files tell without running git."""

import os
import re

from bos.exts.tools.contract import git_folder, repository_of, text_of
from bos.exts.workspace.notes import quoted


def branch_note(workspace: str, since: float) -> str | None:
    """Only if the branch was switched after `since`: a note on every turn would cost the provider's cache."""
    if not (repository := repository_of(workspace)):
        return None
    head = os.path.join(git_folder(repository), "HEAD")
    branch = re.fullmatch(r"ref: refs/heads/([^\s.]\S{0,199})", text_of(head).strip())
    return f"The git branch is now {quoted(branch[1])}." if branch and os.stat(head).st_mtime > since else None
