"""Where the models of repositories are kept.

<cache>/models/<owner>/<name>/<digest of the source files>/   the model, or the parts of it so far
<cache>/models/<owner>/<name>/<variant>.ref                   its path, written once it is whole
"""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bos.core import cache_folder, write_atomically


class Entry(NamedTuple):
    """The place in the cache of `<repo>` or `<repo>:<variant>`."""

    repo: str
    variant: str | None

    @property
    def folder(self) -> Path:
        return cache_folder() / "models" / self.repo

    @property
    def _ref(self) -> Path:
        return self.folder / f"{quote(self.variant or 'default', safe='')}.ref"

    def find(self) -> Path | None:
        try:
            path = self.folder / self._ref.read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError):
            return None
        return path if path.is_file() else None

    def publish(self, path: Path) -> None:
        write_atomically(self._ref, path.relative_to(self.folder).as_posix().encode())
