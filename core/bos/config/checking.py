"""Collects every mistake in a configuration, so that one run reports them all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from bos.core.cache import Verdicts, digest
from bos.core.errors import ConfigError, Problem
from bos.core.extensions.stamps import file_stamp
from bos.core.sources import Sources
from bos.core.tables import copied
from bos.core.validation import Location, key_path, validate

CORE_SECTIONS = ("platform", "harness", "exts", "agent", "agents", "runtime")

REMOVED_KEYS: dict[Location, str] = {
    ("main",): "is no longer supported. Use [runtime] with [runtime.actors].",
    ("runtime", "agent"): "was removed. Use [runtime.actors.<name>] with its `agent`.",
    ("runtime", "default_actor"): "was removed. Use `main_actor`.",
    (
        "harness",
        "provider",
    ): "is not a key: the prefix of each model string, as in openai/gpt-5.5, selects the provider.",
}


class Checker:
    def __init__(self, source: str | Sources) -> None:
        self._source = source
        self.problems: list[Problem] = []
        self._verdicts = Verdicts()

    def add(self, location: Location, message: str, source: str | None = None) -> None:
        key, given = key_path(location), source or self._source
        self.problems.append(Problem(given, key, message) if isinstance(given, str) else given.problem(key, message))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            self.problems += error.problems

    def raise_problems(self) -> None:
        if self.problems:
            raise ConfigError(*dict.fromkeys(self.problems))

    def valid_part(
        self,
        table: Mapping[str, Any],
        shape: Literal["Config", "AgentDefaults", "AgentTable", "AgentFile"],
        source: str | None = None,
    ) -> dict[str, Any]:
        """Record what does not fit the schema, and return the rest, so that later checks can run too."""
        table = {key: copied(value) for key, value in table.items()}
        key = digest(shape, table, file_stamp(str(Path(__file__).with_name("schema.py"))))
        if not table or key in self._verdicts:
            return table
        from bos.config import schema

        _, mistakes = validate(getattr(schema, shape), table, convert=False)
        for location, message in mistakes:
            self.add(location, REMOVED_KEYS.get(location, message), source)
            _remove(table, location)
        if not mistakes:
            self._verdicts.add(key)
        return table


def _remove(table: Any, location: Location) -> None:
    # A wrong item takes its whole list along: removing it alone would shift the positions that errors give.
    while location and isinstance(location[-1], int) and isinstance(location[0], str):
        location = location[:-1]
    try:
        for part in location[:-1]:
            table = table[part]
        del table[location[-1]]
    except (LookupError, TypeError):  # it is missing, or went with an earlier mistake
        pass
