"""The paths that a search visits, from rignore or from ripgrep. Both use the same ignore rules and follow no link."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from bos.exts.tools.globs import matcher
from bos.exts.tools.path_policy import PathPolicy, is_within

DEFAULT_IGNORE = (
    *(".git", ".hg", ".svn", ".DS_Store", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".nox"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache"),
)


class Tree:
    """The folder `root`, less what is ignored or secret. A listing ends after `seconds`, and then sets `cut_short`."""

    def __init__(self, root: str, policy: PathPolicy, ignore: list[str], seconds: float) -> None:
        self.root = root
        self.cut_short = False
        self._policy = policy
        self._deadline = time.monotonic() + seconds
        # A walker would anchor a pattern that has a folder in it at `root`. It is meant from the workspace.
        anchored = [each for each in ignore if "/" in each.rstrip("/")]
        self._ignored_names = [f"!{each}" for each in ignore if each and each not in anchored]
        tests = [matcher(f"{each.removeprefix('./')}/**") for each in anchored]
        self._ignored_paths = [test for test in tests if not test(policy.display(root))]
        # Without this, a .gitignore above the repository would apply inside it.
        self._in_repository = any(os.path.exists(each / ".git") for each in (Path(root), *Path(root).parents))

    def walk(self, wanted: Callable[[str], bool], max_depth: int | None = None) -> list[str]:
        import rignore

        walker = rignore.walk(
            Path(self.root),
            ignore_hidden=False,
            read_ignore_files=False,
            read_global_git_ignore=False,
            require_git=self._in_repository,
            overrides=self._ignored_names,
            max_depth=max_depth,
        )
        paths = []
        while time.monotonic() < self._deadline:
            try:
                path = str(next(walker))
            except StopIteration:
                break
            except (OSError, ValueError):  # an unreadable folder, a bad .gitignore line or a name that is not UTF-8
                continue
            if path != self.root and wanted(path):
                paths.append(path)
        else:
            self.cut_short = True
        return self._visible(paths)

    def files_matching(self, expression: str) -> list[str] | None:
        """The files in which ripgrep finds `expression`; None if it is not installed or cannot do it."""
        if not (program := shutil.which("rg")):
            return None
        command = [
            *(program, "--no-config", "--files-with-matches", "--null", "--line-buffered", "--crlf", "--hidden"),
            *("--no-messages", "--no-ignore-messages", "--no-ignore-dot", "--no-ignore-global"),
            *([] if self._in_repository else ["--no-require-git"]),
            *(f"--glob={each}" for each in self._ignored_names),
            *(f"--regexp={expression}", "--", self.root),
        ]
        try:
            done = subprocess.run(command, capture_output=True, timeout=self._deadline - time.monotonic())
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
                paths.append(name.decode())
        return self._visible(paths)

    def _visible(self, paths: list[str]) -> list[str]:
        for ignored in self._ignored_paths:
            paths = [path for path in paths if not ignored(self._policy.display(path))]
        if not is_within(self.root, self._policy.outputs):  # or a search would find its own earlier results
            paths = [path for path in paths if not is_within(path, self._policy.outputs)]
        return sorted(path for path in paths if not self._policy.is_secret(path))
