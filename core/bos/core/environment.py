"""One app's environment variables."""

import os
from collections.abc import Iterator, Mapping

_open: list[dict[str, str]] = []
_before_any_app: dict[str, str | None] = {}


class Environment(Mapping[str, str]):
    """The process's variables plus this app's own, without those that other open apps have set."""

    def __init__(self) -> None:
        self._own: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        value = self._own[name] if name in self._own else _before_any_app.get(name, os.environ.get(name))
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in {**os.environ, **self._own} if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def update(self, values: Mapping[str, str]) -> None:
        """Set variables for this app, and in `os.environ`, where libraries and child processes look."""
        if values and not self._own:
            _open.append(self._own)
        for name, value in values.items():
            _before_any_app.setdefault(name, os.environ.get(name))
            self._own[name] = value
            os.environ[name] = _as_utf8(value)

    def restore(self) -> None:
        _open[:] = [own for own in _open if own is not self._own]
        for name in self._own:
            still_set = [own[name] for own in _open if name in own]
            value = still_set[-1] if still_set else _before_any_app.pop(name)
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = _as_utf8(value) if still_set else value
        self._own = {}


def _as_utf8(value: str) -> str:
    """Under an ASCII locale, `os.environ` would refuse an accent."""
    return os.fsdecode(value.encode(errors="surrogateescape"))
