"""One pass over the workspace, top levels first and in small steps, so that its caller can pause or stop it."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Iterator

from bos.exts.tools.contract import (
    DEFAULT_IGNORE,
    FILE_NAME,
    PathPolicy,
    Rule,
    ignored,
    inherited_rules,
    is_text,
    repository_of,
    rules_in,
)
from bos.exts.workspace.listing import stamp_of

_STEP_ENTRIES = 200
_NEVER_LISTED = frozenset(DEFAULT_IGNORE)


class Exclusions:
    """BOS's own state and secret files."""

    def __init__(self, policy: PathPolicy) -> None:
        self._policy = policy
        # As prefixes, so that rotated logs and a database's side files count too.
        self._state = (*policy.private_paths, policy.outputs + os.sep)
        self._bos_dir = policy.bos_dir + os.sep

    def cover(self, path: str) -> bool:
        # The policy takes longer than a file's `stat`, so it is asked only where it can object.
        is_suspect = ".env" in path.casefold() or path.startswith(self._bos_dir)
        return path.startswith(self._state) or (is_suspect and self._policy.is_secret(path))


def walk(policy: PathPolicy, files: dict[str, int]) -> Iterator[int]:
    """Fills `files` with each relative path's stamp, and yields how many entries it has met. It follows no link."""
    root, is_excluded, count = os.path.join(policy.workspace, ""), Exclusions(policy).cover, 0
    top = repository_of(policy.workspace)
    waiting: deque[tuple[str, list[Rule]]] = deque([(root, inherited_rules(root, top) if top else [])])
    while waiting:
        folder, rules = waiting.popleft()
        if os.access(folder + FILE_NAME, os.F_OK):
            rules = [*rules, *rules_in(folder)]
        prefix = folder[len(root) :]
        for is_folder in _batches(folder):
            left_out = ignored(rules, folder, is_folder)
            for name in is_folder:
                if name in left_out or name in _NEVER_LISTED or is_excluded(folder + name) or not is_text(name):
                    continue
                if is_folder[name]:
                    waiting.append((folder + name + os.sep, rules))
                    continue
                try:
                    files[prefix + name] = stamp_of(os.lstat(folder + name))
                except OSError:  # it went just now
                    continue
            yield (count := count + len(is_folder))
        yield count


def _batches(folder: str) -> Iterator[dict[str, bool]]:
    """Whether each name is a folder. An unreadable folder has none."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        while batch := {e.name: e.is_dir(follow_symlinks=False) for e in itertools.islice(entries, _STEP_ENTRIES)}:
            yield batch
