"""Gives a copy a git repository of its own, which reads the real one's objects and can write nothing there."""

import contextlib
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import bos.exts.tools.contract as tools
from bos.exts.workspace.contract import GIT, GIT_VARIABLES

_SECONDS = 30
_KEPT_SETTINGS = r"^(core\.(autocrlf|eol|filemode|ignorecase|symlinks)|user\.(name|email))$"
_CONFIG = "[core]\nrepositoryformatversion = 1\nbare = false\n[extensions]\nobjectformat = {}\n"


class Repository(NamedTuple):
    prefix: str
    """The way from the repository's top to the workspace: empty, or ending in a slash."""
    tracked: list[str]
    """From the top."""
    files: dict[str, bytes]
    """The new repository's, from the top."""
    objects: Path

    @property
    def tracked_in_workspace(self) -> list[str]:
        return [name.removeprefix(self.prefix) for name in self.tracked if name.startswith(self.prefix)]

    def create(self, top: Path, withheld: Iterable[str]) -> None:
        """`withheld` are paths of the workspace that the copy lacks, and that must not look deleted."""
        for name, content in self.files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_bytes(content)
        (top / ".git/refs").mkdir()
        hidden = {self.prefix + name for name in withheld}
        if absent := [name for name in self.tracked if name in hidden or not name.startswith(self.prefix)]:
            with contextlib.suppress(OSError, subprocess.SubprocessError):  # such as a file in conflict
                _git(top, "update-index", "--skip-worktree", "-z", "--stdin", given=os.fsencode("\0".join(absent)))


def repository_of(workspace: Path) -> Repository | None:
    """None without git, outside a repository, and in a folder that the repository ignores."""
    if not tools.repository_of(str(workspace)):
        return None
    try:
        asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        *folders, kind = _git(workspace, "rev-parse", *asked).splitlines()
        top, own, common = ((workspace / each).resolve() for each in folders)
        prefix = "" if top == workspace else f"{workspace.relative_to(top)}/"
        if prefix and _git(workspace, "check-ignore", ".", check=False):
            return None
        branch = _git(top, "symbolic-ref", "-q", "HEAD", check=False)
        settings = _git(top, "config", "--get-regexp", _KEPT_SETTINGS, check=False).splitlines()
        written = {
            "HEAD": f"ref: {branch}" if branch else _git(top, "rev-parse", "HEAD"),
            "packed-refs": _git(top, "for-each-ref", "--format=%(objectname) %(refname)"),
            "config": _CONFIG.format(kind) + "".join(map(_config_entry, settings)),
            "objects/info/alternates": f"{common / 'objects'}\n",
        }
        copied = {
            **{f".git/{file.name}": file for file in (own / "index", *own.glob("sharedindex.*"))},
            **{f".git/{name}": common / name for name in ("shallow", "info/exclude")},
            **{f"{folder}/.gitignore": top / folder / ".gitignore" for folder in Path(prefix).parents},
        }
        files = {f".git/{name}": os.fsencode(text) for name, text in written.items()}
        files |= {name: file.read_bytes() for name, file in copied.items() if file.is_file()}
        return Repository(prefix, _git(top, "ls-files", "-z").split("\0")[:-1], files, common / "objects")
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def _config_entry(setting: str) -> str:
    key, _, value = setting.partition(" ")
    section, _, name = key.partition(".")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'[{section}]\n{name} = "{escaped}"\n'


def _git(folder: Path, *arguments: str, given: bytes = b"", check: bool = True) -> str:
    # GIT_DIR and its like would lead a command in the copy to the real repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | GIT_VARIABLES
    command = [*GIT, "-C", str(folder), *arguments]
    done = subprocess.run(command, input=given, env=env, capture_output=True, timeout=_SECONDS, check=check)
    return os.fsdecode(done.stdout)
