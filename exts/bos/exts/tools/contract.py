"""What other capabilities may use of the file tools, so that they see the workspace as those tools do."""

from typing import TYPE_CHECKING

from bos.core import ExtensionPoint, ToolContext
from bos.exts.tools.access import policy_for
from bos.exts.tools.globs import matcher
from bos.exts.tools.ignoring import (
    DEFAULT_IGNORE,
    FILE_NAME,
    Rule,
    git_folder,
    ignored,
    inherited_rules,
    is_text,
    repository_of,
    rules_in,
    text_of,
    unignored,
)
from bos.exts.tools.path_policy import AUTHORED_FOLDERS, PathPolicy, is_within
from bos.exts.tools.protection import CONFIG_NAMES, is_protected
from bos.exts.tools.seen import seen_version

if TYPE_CHECKING:
    from bos.exts.tools.checkpoints import Checkpoints, ConflictError, Replacement
else:

    def __getattr__(name: str) -> object:
        """Every turn imports this module, and few need the checkpoints."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from bos.exts.tools import checkpoints

        return getattr(checkpoints, name)


__all__ = [
    "AUTHORED_FOLDERS",
    "CONFIG_NAMES",
    "DEFAULT_IGNORE",
    "FILE_NAME",
    "Checkpoints",
    "ConflictError",
    "PathPolicy",
    "Replacement",
    "Rule",
    "git_folder",
    "has_outdated_copy",
    "ignored",
    "inherited_rules",
    "is_protected",
    "is_text",
    "is_within",
    "matcher",
    "policy_for",
    "repository_of",
    "rules_in",
    "text_of",
    "unified_hunks",
    "unignored",
]

pep_checkpoints = ExtensionPoint(
    "pep_checkpoints", "What `boscli chats undo` restores files from.", methods=["latest_chat", "undo"]
)


def unified_hunks(old: str, new: str) -> list[str]:
    """The lines of a unified diff, without its header, in bounded time."""
    from bos.exts.tools.diffs import hunks

    return hunks(old, new, 3)


def has_outdated_copy(context: ToolContext, real: str) -> bool:
    """Whether the chat has read or written this file, and its content is now another. It blocks."""
    from bos.exts.tools.versions import version_at

    return (seen := seen_version(context, real)) is not None and seen != version_at(real)
