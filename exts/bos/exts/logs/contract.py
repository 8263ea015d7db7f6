"""How a feature keeps its recent events for operators."""

import contextlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

from bos.core import Journal, Services, StoreError, TurnContext, check_format, clean_text, run_in_thread

VERSION = 1
MAX_LOG_BYTES = 4 * 2**20
RING_SIZE = 64

_MAX_TEXT = 200
_NOT_SHOWN = ("time", "msg", "turn_id", "call_id")
_LOG_ONLY = ("v", "level", "pid", "logger")


class Recent(TypedDict):
    source: str
    capacity: int
    events: list[dict[str, Any]]


def journal_of(services: Services) -> Journal:
    return Journal(services.bos_dir / "logs" / "bos.jsonl", MAX_LOG_BYTES)


def unread_entries(journal: Journal) -> Iterator[dict[str, Any]]:
    for entry in journal.unread():
        check_format(entry, journal.path, VERSION)
        yield entry


open_logs: WeakKeyDictionary[Services, Journal] = WeakKeyDictionary()
"""Those of the apps that keep a log."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def write_entry(services: Services, level: str, message: object, fields: Mapping[str, Any], time: str) -> None:
    """The message and the fields must be redacted already."""
    if journal := open_logs.get(services):
        entry = {"v": VERSION, "time": time, "level": level, "msg": message, "pid": os.getpid()}
        with contextlib.suppress(StoreError):  # there is nowhere left to say so
            journal.append(entry | {key: value for key, value in fields.items() if key not in entry})


class EventRing:
    """Each app's newest events of one feature. They are logged too, as `<feature>.<kind>`, so give only metadata."""

    def __init__(self, feature: str) -> None:
        self._feature = feature
        self._logger = f"bos.{feature}"
        self._rings: WeakKeyDictionary[Services, deque[dict[str, Any]]] = WeakKeyDictionary()

    def add(self, kind: str, turn: TurnContext, **fields: str | float | None) -> None:
        services, message = turn.services, f"{self._feature}.{kind}"
        safe = {
            key: services.secrets.redact(clean_text(value))[:_MAX_TEXT] if isinstance(value, str) else value
            for key, value in {"chat_id": turn.chat_id, "turn_id": turn.turn_id, **fields}.items()
        }
        time = now()
        self._rings.setdefault(services, deque(maxlen=RING_SIZE)).append({"time": time, "msg": message, **safe})
        # Not through a logger, which would cost a tool call several times as much.
        write_entry(services, "info", message, {"logger": self._logger, **safe}, time)

    async def recent(self, services: Services, chat_id: str | None = None) -> Recent:
        """Oldest first. A process that has no events of its own, such as a new command's, answers from the log."""
        if ring := self._rings.get(services):
            return {"source": "process", "capacity": RING_SIZE, "events": _newest(ring, chat_id)}
        return {"source": "log", "capacity": RING_SIZE, "events": await run_in_thread(self._logged, services, chat_id)}

    def _logged(self, services: Services, chat_id: str | None) -> list[dict[str, Any]]:
        own = (each for each in unread_entries(journal_of(services)) if each.get("logger") == self._logger)
        return [{key: value for key, value in each.items() if key not in _LOG_ONLY} for each in _newest(own, chat_id)]


def _newest(events: Iterable[dict[str, Any]], chat_id: str | None) -> list[dict[str, Any]]:
    return list(
        deque((each for each in events if chat_id is None or each.get("chat_id") == chat_id[:_MAX_TEXT]), RING_SIZE)
    )


def recent_as_text(recent: Recent, live: str = "this process") -> str:
    """`live` names the process whose ring it may be."""
    if not recent["events"]:
        return "No recent events."
    heading = f"Recent events, oldest first, from {live if recent['source'] == 'process' else 'the log'}:"
    return "\n".join([heading, *map(_line, recent["events"])])


def _line(event: Mapping[str, Any]) -> str:
    fields = " ".join(f"{key}={value}" for key, value in event.items() if key not in _NOT_SHOWN)
    return " ".join(f"{str(event.get('time'))[5:19]}Z {event.get('msg')} {fields}".split())
