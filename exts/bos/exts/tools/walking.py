"""The paths that a search visits, from a walk or from ripgrep. Both use the same ignore rules and follow no link."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from bos.exts.tools.globs import matcher
from bos.exts.tools.ignoring import folders, repository_of, unignored
from bos.exts.tools.path_policy import PathPolicy, is_within

T = TypeVar("T")


class Tree:
    """The folder `root`, less what is ignored or secret. A listing ends after `seconds`, and then sets `cut_short`."""

    def __init__(self, root: str, policy: PathPolicy, ignore: list[str], seconds: float) -> None:
        self.root = root
        self.cut_short = False
        self._policy = policy
        self._deadline = time.monotonic() + seconds
        # A walker would anchor a pattern that has a folder in it at `root`. It is meant from the workspace.
        anchored = [each for each in ignore if "/" in each.rstrip("/")]
        self._ignored_names = [each for each in ignore if each and each not in anchored]
        tests = [matcher(f"{each.removeprefix('./')}/**") for each in anchored]
        self._ignored_paths = [test for test in tests if not test(policy.display(root))]
        self._top = repository_of(root) or os.sep

    def walk(self, wanted: Callable[[str], bool], max_depth: int | None = None) -> list[str]:
        paths = self._in_time(unignored(self.root, self._top, self._ignored_names, max_depth))
        return self._visible([*filter(wanted, paths)])

    def files_matching(self, expression: str) -> list[str] | None:
        """The files in which ripgrep finds `expression`; None if it is not installed or cannot do it."""
        if not (program := shutil.which("rg")) or (rules := self._as_ripgrep_rules()) is None:
            return None
        command = [
            *(program, "--no-config", "--files-with-matches", "--null", "--line-buffered", "--crlf", "--hidden"),
            *("--no-messages", "--no-ignore", "--ignore-file=/dev/stdin", f"--regexp={expression}", "."),
        ]
        try:
            done = subprocess.run(command, input=rules, cwd=self.root, capture_output=True, timeout=self._seconds_left)
        except subprocess.TimeoutExpired as late:
            self.cut_short = True
            output = late.stdout or b""
        except (OSError, ValueError):
            return None
        else:
            # Status 2 with no message means only that some file was unreadable.
            if done.returncode not in (0, 1, 2) or (done.returncode == 2 and done.stderr):
                return None
            output = done.stdout
        paths = []
        for name in output.split(b"\0")[:-1]:
            with contextlib.suppress(UnicodeDecodeError):
                paths.append(os.path.join(self.root, name.decode().removeprefix("./")))
        return self._visible(paths)

    def _as_ripgrep_rules(self) -> bytes | None:
        """Each ignored path, since ripgrep reads a .gitignore otherwise than git does. None if one fits no line."""
        start = len(os.path.join(self.root, "")) - 1
        visited = self._in_time(folders(self.root, self._top, self._ignored_names))
        paths = [folder[start:] + name for folder, _, left_out in visited for name in left_out]
        if not all(map(str.isprintable, paths)):
            return None
        return re.sub(r"[^\w/.\n-]", r"\\\g<0>", "\n".join(paths)).encode()

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _in_time(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if self._seconds_left <= 0:
                self.cut_short = True
                return
            yield item

    def _visible(self, paths: list[str]) -> list[str]:
        for ignored in self._ignored_paths:
            paths = [path for path in paths if not ignored(self._policy.display(path))]
        if not is_within(self.root, self._policy.outputs):  # or a search would find its own earlier results
            paths = [path for path in paths if not is_within(path, self._policy.outputs)]
        return sorted(path for path in paths if not self._policy.is_secret(path))
