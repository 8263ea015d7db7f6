"""Git's ignore rules, for a whole folder's names at once. The search process loads this, so it imports no kernel.

The libraries for this read a .gitignore that is a pipe or a device for ever.
"""

import functools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from bos.exts.tools.globs import expand_braces, matcher

DEFAULT_IGNORE = (
    *(".git", ".hg", ".svn", ".DS_Store", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".nox"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache"),
)
FILE_NAME = ".gitignore"
_MAX_BYTES = 2**17
_MAX_LINE = 512
_WILDCARD = re.compile(r"\[.*\]|[*?]")
_ESCAPE = re.compile(r"\\(.)")
_CLASSES = {
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "alpha": "a-zA-Z",
    "alnum": "a-zA-Z0-9",
    "xdigit": "0-9a-fA-F",
    "blank": " \t",
    "space": " \t\n\r",
}


class Rule(NamedTuple):
    folder: str
    """The folder that the pattern starts from, with a separator at its end. Empty if it is for a name anywhere."""
    pattern: str
    literal: str
    """Text that each matching name holds. It rules out most patterns before they are compiled."""
    only_folders: bool
    ignores: bool


def repository_of(folder: str) -> str | None:
    """The top of the working tree that holds `folder`, a real path."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def git_folder(top: str) -> str:
    """A linked working tree or a submodule has it elsewhere."""
    elsewhere = re.fullmatch(r"gitdir: (.+)", text_of(os.path.join(top, ".git")).strip())
    return os.path.join(top, elsewhere[1] if elsewhere else ".git")


def text_of(path: str, max_bytes: int = 4096) -> str:
    """Empty for what is not a plain file, since reading a pipe or a device may never end."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(path, "rb") as file:
            return file.read(max_bytes).decode("utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return ""


def is_text(name: str) -> bool:
    """A name that is not UTF-8 cannot be stored, and no tool could open it."""
    return name.isascii() or not any("\ud800" <= character <= "\udfff" for character in name)


def unignored(root: str, top: str, names: Iterable[str], max_depth: int | None = None) -> Iterator[str]:
    """The paths under `root`, less `names` and what the rules from `top` down ignore. It follows no link."""
    for folder, present, left_out in folders(root, top, names, max_depth):
        yield from (folder + name for name in present if name not in left_out and is_text(name))


def folders(
    root: str, top: str, names: Iterable[str], max_depth: int | None = None
) -> Iterator[tuple[str, Iterable[str], set[str]]]:
    """Each folder that `unignored` enters, with a separator at its end; the names in it; and those left out."""
    overriding = [*_rules("", (pattern for name in names for pattern in expand_braces(name)))]
    waiting = [(os.path.join(root, ""), inherited_rules(root, top), 1)]
    while waiting:
        folder, rules, depth = waiting.pop()
        try:
            with os.scandir(folder) as entries:
                is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        except OSError:
            continue
        if ".git" in is_folder:
            rules = inherited_rules(folder, folder)
        if FILE_NAME in is_folder:
            rules = [*rules, *rules_in(folder)]
        left_out = ignored([*rules, *overriding], folder, is_folder)
        yield folder, is_folder, left_out
        if depth != max_depth:
            inner = (name for name in compress(is_folder, is_folder.values()) if name not in left_out)
            waiting += ((folder + name + os.sep, rules, depth + 1) for name in filter(is_text, inner))


def inherited_rules(root: str, top: str) -> list[Rule]:
    """Those that `root` gets from the folders above it, up to `top`, and from a repository there."""
    if not (excluded := text_of(os.path.join(top, ".git/info/exclude"), _MAX_BYTES)):
        own = git_folder(top)
        excluded = text_of(os.path.join(own, text_of(f"{own}/commondir").strip(), "info/exclude"), _MAX_BYTES)
    rules = [*_rules(os.path.join(top, ""), excluded.splitlines())]
    for folder in reversed(Path(root).parents):
        rules += rules_in(os.path.join(folder, "")) if folder.is_relative_to(top) else ()
    return rules


def rules_in(folder: str) -> Iterator[Rule]:
    return _rules(folder, text_of(folder + FILE_NAME, _MAX_BYTES).splitlines())


def _rules(folder: str, lines: Iterable[str]) -> Iterator[Rule]:
    for line in lines:
        line = line if line.endswith("\\ ") else line.rstrip(" ")
        if line.startswith("#") or len(line) > _MAX_LINE or not (pattern := line.removeprefix("!").rstrip("/")):
            continue
        pattern = _ESCAPE.sub(_quoted, pattern.replace("[^", "[!"))
        pattern = re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], match[0]), pattern)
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
