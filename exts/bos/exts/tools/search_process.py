"""The program that does one search: a request as JSON on stdin, and one JSON value for each result on stdout.

A search has a process of its own because neither a regular expression nor a walker can be stopped in a thread.
"""

import contextlib
import itertools
import json
import math
import os
import re
import stat
import sys
from collections.abc import Iterator
from typing import NamedTuple

from bos import posix
from bos.exts.tools.globs import matcher
from bos.exts.tools.path_policy import PathPolicy
from bos.exts.tools.walking import Tree

METACHARACTER = re.compile(r"[\\.+*?()|\[\]{}^$]")
_MEMORY_BYTES = 2**29
_BLOCK_BYTES = 2**20
_LINE_BYTES = 2**22
_SNIPPET_CHARACTERS = 300
# Syntax that ripgrep accepts, but with another meaning than Python's.
_DIALECT = re.compile(r"\\[<>AZ]|\\b\{|[*+?}]\+|\{,|\(\?[a-zA-Z-]*[ax]|\[.*(&&|--|~~|\[).*\]")


class Request(NamedTuple):
    kind: str
    pattern: str
    root: str
    policy: PathPolicy
    ignore: list[str]
    offset: int
    limit: int
    timeout: float
    margin: int


class Hit(NamedTuple):
    """`text` is shown between `label` and `mark`. What surrounds it tells whether it is part of a secret."""

    label: str
    before: str = ""
    text: str = ""
    after: str = ""
    mark: str = ""


def glob(tree: Tree, pattern: str, policy: PathPolicy, margin: int) -> Iterator[Hit]:
    matches = matcher(pattern)
    start = len(os.path.join(tree.root, ""))
    recursive = "**" in pattern
    for path in tree.walk(lambda path: matches(path[start:]), None if recursive else pattern.count("/") + 1):
        mode = _mode(path)
        if stat.S_ISREG(mode):
            yield Hit(policy.display(path))
        elif stat.S_ISDIR(mode) and not recursive:
            yield Hit(policy.display(path) + "/")


def grep(tree: Tree, expression: str, policy: PathPolicy, margin: int) -> Iterator[Hit]:
    """Ripgrep only narrows down the files, so that the lines are the same with it and without."""
    paths: list[str] | None = None
    if os.path.isfile(tree.root):
        paths = [tree.root]
    elif not _DIALECT.search(expression):
        paths = tree.files_matching(expression)
    if paths is None:
        paths = tree.walk(lambda path: True)
    compiled = re.compile(expression)
    required = b"" if METACHARACTER.search(expression) else expression.encode()
    for path in paths:
        if stat.S_ISREG(_mode(path)):
            with contextlib.suppress(OSError):
                for number, hit in _matching_lines(path, compiled, required, margin):
                    yield hit._replace(label=f"{policy.display(path)}:{number}:{hit.label}")


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _matching_lines(path: str, expression: re.Pattern[str], required: bytes, margin: int) -> Iterator[tuple[int, Hit]]:
    """Only blocks that contain `required` are split into lines, which is the slow part."""
    first, reported, earlier = 1, 0, b""
    with open(path, "rb") as file:
        while (block := file.read(_BLOCK_BYTES) + file.readline(_LINE_BYTES)) and b"\0" not in block:
            if required in block:
                text = _decoded(earlier + block)
                position, passed = len(_decoded(earlier)), 0
                lines = text[position:].removesuffix("\n").split("\n")
                for index, match in enumerate(map(expression.search, lines)):
                    if match and first + index > reported:  # a very long line spans blocks
                        position += sum(map(len, lines[passed:index])) + index - passed
                        reported, passed = first + index, index
                        yield reported, _hit(match, text, position, margin)
            first += block.count(b"\n")
            earlier = block[-margin:]


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _hit(match: re.Match[str], text: str, position: int, margin: int) -> Hit:
    """The matching line, which is at `position` in `text`, or the part of a long one around the match."""
    length = len(match.string)
    skipped = max(match.start() - _SNIPPET_CHARACTERS // 3, 0) if length > _SNIPPET_CHARACTERS else 0
    start, end = position + skipped, position + min(skipped + _SNIPPET_CHARACTERS, length)
    around = text[max(start - margin, 0) : start], text[start:end], text[end : end + margin]
    return Hit("[cut]" * bool(skipped), *around, "[cut]" * (end < position + length))


def main() -> None:
    request = Request(*json.load(sys.stdin))
    policy = PathPolicy(*request.policy)
    posix.end_after(math.ceil(request.timeout) + 1)  # in case the app dies before it can end this process
    # Ripgrep inherits these. It holds a whole line in memory, and when it runs out the walk takes over.
    posix.limit_self({"memory": _MEMORY_BYTES})
    # Half of the time is kept for reporting what an unfinished listing has found.
    tree = Tree(request.root, policy, request.ignore, request.timeout / 2)
    results = {"glob": glob, "grep": grep}[request.kind](tree, request.pattern, policy, request.margin)
    for result in itertools.islice(results, request.offset, request.offset + request.limit):
        print(json.dumps(result), flush=True)
    if not tree.cut_short:
        print("null")  # the search was complete


if __name__ == "__main__":
    main()
