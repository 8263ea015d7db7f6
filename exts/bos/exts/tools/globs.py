"""Glob patterns: `fnmatch` within a name, plus `**` and `{a,b}`."""

import fnmatch
import os
import re
from collections.abc import Callable

_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 256
_MAX_CHARACTERS = 2000


def split_folder(pattern: str) -> tuple[str, str]:
    """The folder that a pattern starts with, and the rest of it."""
    literal = re.split(r"[*?\[{]", pattern, maxsplit=1)[0]
    end = literal.rfind("/") + 1
    return pattern[:end], pattern[end:] or "*"


def matcher(pattern: str, *, braces: bool = True) -> Callable[[str], bool]:
    """A test for relative paths. Raises `ValueError` if the pattern is too long or has too many alternatives."""
    if len(pattern) > _MAX_CHARACTERS:  # fnmatch takes quadratic time over a `[` that is never closed
        raise ValueError(f"the pattern has more than {_MAX_CHARACTERS:,} characters")
    alternatives = [
        [None if part == "**" else re.compile(fnmatch.translate(part)) for part in each.split("/") if part]
        for each in (expand_braces(pattern) if braces else [pattern])
    ]
    return lambda path: any(_matches(parts, path.split(os.sep)) for parts in alternatives)


def expand_braces(pattern: str) -> list[str]:
    done: list[str] = []
    todo = [pattern]
    while todo:
        each = todo.pop()
        if braces := _BRACES.search(each):
            todo += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
        else:
            done.append(each)
        if len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"the pattern has more than {_MAX_ALTERNATIVES} alternatives")
    return done


def _matches(parts: list[re.Pattern[str] | None], names: list[str]) -> bool:
    # Every count of names that the parts so far can cover: `**` needs no backtracking this way.
    covered = [0]
    for part in parts:
        if part is None:
            covered = list(range(covered[0], len(names) + 1))
        elif not (covered := [count + 1 for count in covered if count < len(names) and part.match(names[count])]):
            return False
    return len(names) in covered
