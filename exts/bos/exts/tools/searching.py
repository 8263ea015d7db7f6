"""One page of search results, in bounded time and memory."""

import json
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from bos import posix
from bos.core import Secrets, ToolError, run_in_thread
from bos.exts.tools import search_process
from bos.exts.tools.ignoring import DEFAULT_IGNORE
from bos.exts.tools.path_policy import PathPolicy

TIMEOUT = 20.0
_PAGE_RESULTS = {"glob": 200, "grep": 100}
_PAGE_CHARACTERS = 20_000
_PATTERN_CHARACTERS = 2000


def ignore_list(extend: Sequence[str] | None, replace: Sequence[str] | None, remove: Sequence[str] | None) -> list[str]:
    patterns = [*(DEFAULT_IGNORE if replace is None else replace), *(extend or ())]
    return [each for each in patterns if each not in (remove or ())]


class Search(NamedTuple):
    """A search under `root`, a real path that the caller has admitted."""

    root: str
    policy: PathPolicy
    ignore: list[str]
    timeout: float
    secrets: Secrets

    async def glob(self, pattern: str, offset: int = 0) -> str:
        _check_length(pattern)
        if ".." in pattern.split("/"):
            raise ToolError("`..` may come only before the first wildcard of a pattern.")
        if os.path.isfile(self.root):
            raise ToolError(f"{self.policy.display(self.root)} is a file, not a folder. Read it with ReadFile.")
        hint = "" if "**" in pattern else f" To look in subfolders too, use **/{pattern}"
        if os.path.isfile(os.path.join(self.root, pattern)):
            hint = f" Searches skip {pattern}, which is ignored, secret or a link. Try ReadFile."
        return await self._page("glob", pattern, offset) or f"No files match.{hint}"

    async def grep(self, query: str, offset: int = 0) -> str:
        _check_length(query)
        note = ""
        try:
            with warnings.catch_warnings(action="error"):  # such as for [[:alpha:]], which Python would misread
                re.compile(query)
        except (re.error, Warning, OverflowError, RecursionError) as error:
            note = f"\n[Searched for as plain text, since it is not a Python regular expression: {error}.]"
            query = search_process.METACHARACTER.sub(r"\\\g<0>", query)  # ripgrep refuses some of re.escape's escapes
        return (await self._page("grep", query, offset) or "No matches.") + note

    async def _page(self, kind: str, pattern: str, offset: int) -> str:
        name = self.policy.display(self.root)
        if not 0 <= offset < 2**31:
            raise ToolError("offset must be 0 or more, and below 2**31.")
        if self.policy.is_secret(self.root):
            raise ToolError(f"{name} may hold secrets, so searches skip it. ReadFile can ask the user for a file.")
        if not os.path.exists(self.root):
            raise ToolError(f"{name[:200]} does not exist. List the workspace with GlobSearch and the pattern *")
        if not os.access(self.root, os.R_OK):
            raise ToolError(f"Cannot read {name}: Permission denied.")
        size = _PAGE_RESULTS[kind]
        request = search_process.Request(
            kind, pattern, self.root, self.policy, self.ignore, offset, size + 1, self.timeout, Secrets.MAX_LENGTH
        )
        hits, complete = await _run(request)
        results = [hit.label + self.secrets.redact_excerpt(hit.before, hit.text, hit.after) + hit.mark for hit in hits]
        page: list[str] = []
        room = _PAGE_CHARACTERS
        for result in results[:size]:
            if (room := room - len(result) - 1) < 0:
                break
            page.append(result)
        if len(page) < len(results):
            end = offset + len(page)
            page.append(f"[Cut after {end} results. Narrow the search, or read on with offset={end}.]")
        if not complete:
            page.append("[Out of time, so results may be missing. Use a narrower cwd or a simpler pattern.]")
        return "\n".join(page)


def _check_length(pattern: str) -> None:
    if not 0 < len(pattern) <= _PATTERN_CHARACTERS:
        raise ToolError(f"Give something to search for, of at most {_PATTERN_CHARACTERS} characters.")


async def _run(request: search_process.Request) -> tuple[list[search_process.Hit], bool]:
    """The results, and whether the search ended in time."""
    # -P and absolute paths only: no module in the current folder may stand in for a real one.
    process: subprocess.Popen[bytes] = subprocess.Popen(
        [sys.executable, "-P", "-X", "utf8", "-W", "ignore", "-m", search_process.__name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **posix.OWN_SESSION,
    )

    def stop() -> None:
        if process.returncode is None:
            posix.signal_group(process.pid)

    def collect() -> bytes:
        try:
            output, errors = process.communicate(json.dumps(request).encode(), request.timeout)
        except subprocess.TimeoutExpired:
            stop()
            return process.communicate()[0]
        if process.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"status {process.returncode}"
            raise ToolError(f"The search failed ({cause[:300]}). Use a narrower cwd or a simpler pattern.")
        return output

    try:
        output = await run_in_thread(collect)
    finally:
        stop()
    values = [json.loads(line) for line in output.split(b"\n")[:-1]]
    return [search_process.Hit(*each) for each in values if each is not None], None in values
