"""A rule's cooldown and hourly cap, which hold across nodes and restarts.

The jobs of a rule are numbered within each hour, and the queue takes an id only once. So they are a shared log: whoever
has read it to its end, and then gets the next number, has seen every earlier firing.
"""

import asyncio
import time
from typing import NamedTuple

from bos.core import JobQueue, Services, job_queue
from bos.exts.automation.rules.events import ACTION_JOB, VERSION, Event, digest, subject_of
from bos.exts.automation.rules.listeners import Listener
from bos.exts.automation.rules.settings import COOLDOWN_SECONDS, MAX_PER_HOUR

_HOUR = 3600


class _Entry(NamedTuple):
    time: float
    subject: str
    event: str


class Firings:
    def __init__(self, services: Services, rule: Listener) -> None:
        self._services, self._name = services, rule.name
        self._cooldown: float = rule.table.get("cooldown_seconds", COOLDOWN_SECONDS)
        self._cap: int = rule.table.get("max_per_hour", MAX_PER_HOUR)
        self._by_hour: dict[int, list[_Entry]] = {}
        self._lock = asyncio.Lock()

    async def fire(self, event: Event) -> None:
        """Queue the rule's action, unless a limit forbids it or this very event already has."""
        queue = await job_queue(self._services)
        async with self._lock:
            while True:  # the second round finds either this firing, or another node's that took its number
                new = _Entry(time.time(), digest(subject_of(event)), digest(event))
                hour = int(new.time // _HOUR)
                if not self._allows(new, await self._read(queue, hour, new.time)):
                    return
                payload = {"v": VERSION, "rule": self._name, "entry": list(new), "event": event}
                job_id = self._id(hour, len(self._by_hour[hour]))
                await queue.enqueue(ACTION_JOB, payload, job_id=job_id, chat_id=event.get("chat_id"))

    def _allows(self, new: _Entry, log: list[_Entry]) -> bool:
        for each in log:
            if each.event == new.event or (each.subject == new.subject and new.time - each.time < self._cooldown):
                return False
        if sum(new.time - each.time < _HOUR for each in log) < self._cap:
            return True
        self._services.registry.warn(
            f"Rule {self._name!r} has reached its max_per_hour ({self._cap}), and skips events. Raise it, or narrow "
            "its match.",
            fault=False,
        )
        return False

    async def _read(self, queue: JobQueue, hour: int, now: float) -> list[_Entry]:
        first = int((now - max(self._cooldown, _HOUR)) // _HOUR)
        self._by_hour = {each: self._by_hour.get(each, []) for each in range(first, hour + 1)}
        for each, entries in self._by_hour.items():
            while job := await queue.job(self._id(each, len(entries))):
                entries.append(_Entry(*job.payload["entry"]))
        return [entry for entries in self._by_hour.values() for entry in entries]

    def _id(self, hour: int, number: int) -> str:
        return f"rule-{digest(self._name)[:8]}-{hour}-{number}"
