"""The paths that a search visits, from a walk or from ripgrep. Both use the same ignore rules and follow no link."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bos.exts.tools.globs import matcher
from bos.exts.tools.ignoring import FILE_NAME, repository_of, unignored
from bos.exts.tools.path_policy import PathPolicy, is_within

_RIPGREP_PATIENCE_SECONDS = 1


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
        self._repository = repository_of(root)

    def walk(self, wanted: Callable[[str], bool], max_depth: int | None = None) -> list[str]:
        return self._visible([*filter(wanted, self._paths(max_depth))])

    def files_matching(self, expression: str) -> list[str] | None:
        """The files in which ripgrep finds `expression`; None if it is not installed or cannot do it."""
        if not (program := shutil.which("rg")):
            return None
        command = [
            *(program, "--no-config", "--files-with-matches", "--null", "--line-buffered", "--crlf", "--hidden"),
            *("--no-messages", "--no-ignore-messages", "--no-ignore-dot", "--no-ignore-global"),
            *([] if self._repository else ["--no-require-git"]),
            *(f"--glob=!{each}" for each in self._ignored_names),
            *(f"--regexp={expression}", "--", self.root),
        ]
        try:
            output = self._output_of(command)
        except (OSError, ValueError):
            return None
        if output is None:
            return None
        paths = []
        for name in output.split(b"\0")[:-1]:
            with contextlib.suppress(UnicodeDecodeError):
                paths.append(name.decode())
        return self._visible(paths)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _output_of(self, ripgrep: list[str]) -> bytes | None:
        with subprocess.Popen(ripgrep, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                try:
                    output, errors = process.communicate(timeout=min(_RIPGREP_PATIENCE_SECONDS, self._seconds_left))
                except subprocess.TimeoutExpired:
                    if self._has_endless_rules():
                        return None
                    output, errors = process.communicate(timeout=self._seconds_left)
            except subprocess.TimeoutExpired as late:
                self.cut_short = True
                return late.stdout or b""
            finally:
                process.kill()
        # Status 2 with no message means only that some file was unreadable.
        return output if process.returncode in (0, 1) or (process.returncode == 2 and not errors) else None

    def _has_endless_rules(self) -> bool:
        """Whether a .gitignore is a pipe or a device. Finding out takes a walk, so a quick search is spared it."""
        folders = {*map(str, Path(self.root).parents), self.root, *map(os.path.dirname, self._paths())}
        files = (os.path.join(folder, FILE_NAME) for folder in folders)
        return any(os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file)) for file in files)

    def _paths(self, max_depth: int | None = None) -> Iterator[str]:
        for path in unignored(self.root, self._repository or os.sep, self._ignored_names, max_depth):
            if self._seconds_left <= 0:
                self.cut_short = True
                return
            yield path

    def _visible(self, paths: list[str]) -> list[str]:
        for ignored in self._ignored_paths:
            paths = [path for path in paths if not ignored(self._policy.display(path))]
        if not is_within(self.root, self._policy.outputs):  # or a search would find its own earlier results
            paths = [path for path in paths if not is_within(path, self._policy.outputs)]
        return sorted(path for path in paths if not self._policy.is_secret(path))
