"""Git's ignore rules, applied to a whole folder's names at once.

The searches' walker cannot serve here: it reads a .gitignore that is a pipe or a device for ever, which they survive
by running in a process of their own. A turn cannot wait for a process to start.
"""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bos.exts.tools.contract import matcher
from bos.exts.workspace.repository import repository_of, text_of

FILE_NAME = ".gitignore"
_MAX_BYTES = 2**17
_MAX_LINE = 512
_WILDCARD = re.compile(r"\[.*\]|[*?]")
_ESCAPE = re.compile(r"\\(.)")


class Rule(NamedTuple):
    folder: str
    """The folder that the pattern starts from, with a separator at its end. Empty if it is for a name anywhere."""
    pattern: str
    literal: str
    """Text that each matching name holds. It rules out most patterns before they are compiled."""
    only_folders: bool
    ignores: bool


def inherited_rules(root: str) -> list[Rule]:
    """Those that a repository sets for `root` from outside it."""
    if not (top := repository_of(root)):
        return []
    rules = [*rules_in(os.path.join(top, ""), os.path.join(".git", "info", "exclude"))]
    for folder in reversed(Path(root).parents):
        rules += rules_in(os.path.join(folder, "")) if folder.is_relative_to(top) else ()
    return rules


def rules_in(folder: str, name: str = FILE_NAME) -> Iterator[Rule]:
    for line in text_of(folder + name, _MAX_BYTES).splitlines():
        line = line if line.endswith("\\ ") else line.rstrip(" ")
        if line.startswith("#") or len(line) > _MAX_LINE or not (pattern := line.removeprefix("!").rstrip("/")):
            continue
        pattern = _ESCAPE.sub(_quoted, pattern.replace("[^", "[!"))
        pattern += "/*" * pattern.endswith("/**")  # what is in the folder, and not the folder
        literal = max(_WILDCARD.split(pattern.rpartition("/")[2]), key=len)
        yield Rule(folder if "/" in pattern else "", pattern, literal, line.endswith("/"), not line.startswith("!"))


def _quoted(match: re.Match[str]) -> str:
    return f"[{match[1]}]" if match[1] in "*?[" else match[1]


def ignored(rules: Sequence[Rule], folder: str, is_folder: Mapping[str, bool]) -> set[str]:
    """Which of these names in `folder` are ignored. The last rule that matches decides."""
    all_names = "/".join(is_folder)
    found: set[str] = set()
    for rule in [rule for rule in rules if rule.literal in all_names]:
        matches, prefix = _compiled(rule.pattern), folder[len(rule.folder) :] if rule.folder else ""
        for name in is_folder:
            if rule.literal in name and (is_folder[name] or not rule.only_folders) and matches(prefix + name):
                (found.add if rule.ignores else found.discard)(name)
    return found


@functools.lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Callable[[str], bool]:
    return matcher(pattern, braces=False)
