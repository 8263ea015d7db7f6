"""A bounded summary of `git status`, in which nothing that a repository configures is run, and nothing is written."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from typing import Any

from bos.exts.tools.contract import PathPolicy
from bos.exts.workspace.contract import GIT, GIT_VARIABLES
from bos.exts.workspace.walk import Exclusions

_SECONDS = 5
_MAX_BYTES = 2**21
_MAX_PATHS = 50
_MAX_CHARACTERS = 5000
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "DEVELOPER_DIR")
_ENVIRONMENT = {**GIT_VARIABLES, "LC_ALL": "C", "BOS_EMPTY": ""}
# A submodule has a config of its own, and finding renames reads contents.
_STATUS = ("status", "--porcelain=v2", "--branch", "-z", "--ignore-submodules=all", "--no-renames", "-unormal")
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class _GitError(Exception):
    pass


def summary(repository: str, policy: PathPolicy, env: Mapping[str, str]) -> dict[str, Any]:
    """Of the workspace's part of `repository`. It blocks."""
    variables = {**{name: env[name] for name in _INHERITED if name in env}, **_ENVIRONMENT}
    git = [*GIT, "-C", policy.workspace, f"--work-tree={repository}"]
    try:
        keys, is_cut = _run([*git, "config", "--list", "--includes", "--name-only", "-z"], variables)
        if is_cut:
            raise _GitError("its config is too large")
        # git has no switch for the filters that `status` runs on touched files, so each one is emptied by name.
        drivers = {key.rpartition(".")[0] for key in keys if re.match(r"filter\..*\.", key, re.DOTALL)}
        emptied = [
            f"--config-env={each}.{key}=BOS_EMPTY" for each in drivers for key in ("clean", "process", "required")
        ]
        return _parsed(*_run([*git, *emptied, *_STATUS, "--", "."], variables), repository, policy)
    except _GitError as error:
        return {"error": f"git could not read the repository: {error}"}


def _run(command: list[str], variables: Mapping[str, str]) -> tuple[list[str], bool]:
    """The whole records of its output, and whether there were more."""
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            )
        except OSError as error:
            raise _GitError(f"it cannot be started ({error.strerror})") from None
        watchdog = threading.Timer(_SECONDS, process.kill)
        watchdog.start()
        with process:
            assert process.stdout
            output = process.stdout.read(_MAX_BYTES)
            if is_cut := len(output) == _MAX_BYTES:
                process.kill()
        watchdog.cancel()
        if process.returncode and not is_cut:
            errors.seek(0)
            reason = errors.readline(1000).decode(errors="replace").strip()
            raise _GitError(f"it took over {_SECONDS} s" if process.returncode < 0 else reason)
    return os.fsdecode(output).split("\0")[:-1], is_cut


def _parsed(records: list[str], is_cut: bool, repository: str, policy: PathPolicy) -> dict[str, Any]:
    headers: dict[str, str] = {}
    counts = dict.fromkeys(("staged", "unstaged", "untracked", "conflicted"), 0)
    changes: list[dict[str, str]] = []
    exclusions, room = Exclusions(policy), _MAX_CHARACTERS
    for record in records:
        if record.startswith("# "):
            key, _, value = record[2:].partition(" ")
            headers[key] = value
            continue
        *fields, name = record.split(" ", _FIELDS_BEFORE_PATH[record[0]])
        path = os.path.join(repository, name)
        if path == policy.bos_dir + os.sep or exclusions.cover(path):
            continue
        status = fields[1] if fields[1:] else "??"
        if kind := {"?": "untracked", "u": "conflicted"}.get(record[0]):
            counts[kind] += 1
        else:
            counts["staged"] += status[0] != "."
            counts["unstaged"] += status[1] != "."
        if len(changes) < _MAX_PATHS and (room := room - len(name)) > 0:
            changes.append({"path": policy.display(path) or ".", "status": status})
        else:
            is_cut = True
    distance = re.fullmatch(r"\+(\d+) -(\d+)", headers.get("branch.ab", ""))
    branch, head = headers.get("branch.head", ""), headers.get("branch.oid", "")
    return {
        "branch": None if branch == "(detached)" else branch,
        "head": None if head == "(initial)" else head,
        "upstream": headers.get("branch.upstream"),
        "ahead": int(distance[1]) if distance else None,
        "behind": int(distance[2]) if distance else None,
        **counts,
        "changes": changes,
        "truncated": is_cut,
    }
