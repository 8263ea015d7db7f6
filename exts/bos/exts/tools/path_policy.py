"""Which paths an agent may read without asking. The search process loads this, so it imports no kernel."""

import os
import re
from typing import NamedTuple

_ENV_FILE = re.compile(r"\.envrc|\.env([._-].*)?|.*\.env", re.DOTALL)
_ENV_EXAMPLE = re.compile(r".*[._-](example|sample|template|dist)|(example|sample|template)\.env")
AUTHORED_FOLDERS = ("extensions", "agents", "skills")


class PathPolicy(NamedTuple):
    """Every path here is absolute, with links resolved."""

    workspace: str
    bos_dir: str
    private_paths: list[str]
    outputs: str
    skills: str

    def objection(self, path: str) -> str | None:
        """Why reading `path`, as it was spelt, needs approval; None if it does not."""
        real = self.resolve(path)
        if not any(is_within(real, folder) for folder in (self.workspace, self.outputs, self.skills)):
            return "is outside the workspace"
        if self.is_secret(real) or _is_env_file(path.casefold()):
            return "may hold secrets"
        return None

    def resolve(self, path: str) -> str:
        return os.path.realpath(os.path.join(self.workspace, os.path.expanduser(path)))

    def is_secret(self, real: str) -> bool:
        folded = real.casefold()  # the file system may ignore case
        if _is_env_file(folded) or any(is_within(folded, each.casefold()) for each in self.private_paths):
            return True
        # Once state has moved elsewhere, .bos still holds the chats and keys from before.
        return any(self._is_state(real, home) for home in (self.bos_dir, f"{self.workspace}{os.sep}.bos"))

    def _is_state(self, real: str, home: str) -> bool:
        folded, prefix = real.casefold(), os.path.join(home.casefold(), "")
        if not folded.startswith(prefix) or is_within(self.workspace, home) or is_within(real, self.outputs):
            return False
        return folded.removeprefix(prefix).partition(os.sep)[0] not in AUTHORED_FOLDERS

    def display(self, real: str) -> str:
        """The short spelling, which the tools accept back."""
        if real == self.workspace:
            return "."
        short = real.removeprefix(self.workspace + os.sep)
        return f"./{short}" if short.startswith("~") else short


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _is_env_file(path: str) -> bool:
    name = path.rpartition(os.sep)[2]
    return ".env" in name and bool(_ENV_FILE.fullmatch(name)) and not _ENV_EXAMPLE.fullmatch(name)
