"""Schedules, kept in the job queue so that every gateway has them.

A schedule is a job that nobody serves: it is in force while it is queued. Its next time is another job, a tick.
"""

import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from bos.core import ConfigError, Job, JobQueue, Problem, Services, clean_json, did_you_mean, job_queue
from bos.exts.automation.runs import VERSION, check_run, payload_of
from bos.exts.automation.schedule_options import DEFAULTS, SECTION
from bos.exts.automation.timing import next_time

SCHEDULE, TICK = "schedule", "schedule_tick"
MAX_SCHEDULES = 100
"""Besides those of the config."""
EVERY = 2**31 - 1


class Schedule(NamedTuple):
    name: str
    cron: str
    prompt: str
    timezone: str
    actor: str | None
    channel: str | None
    channel_chat: str | None
    catch_up: bool
    configured: bool = False

    @classmethod
    def of(cls, services: Services, fields: Mapping[str, Any]) -> "Schedule":
        """Raises `ConfigError` unless it could run. An empty field gets its default."""
        optional = {key: value for key, value in fields.items() if value not in ("", None)}
        schedule = cls(**clean_json({**fields, **DEFAULTS, **optional}))
        chat = None if schedule.channel_chat is None else str(schedule.channel_chat)
        if not re.fullmatch(r"[\w-]{1,64}", schedule.name):
            raise ConfigError("A schedule's name has 1 to 64 letters, digits, `_` and `-`. Choose another.")
        next_time(schedule.cron, schedule.timezone, time.time())
        check_run(services, schedule.prompt, actor=schedule.actor, channel=schedule.channel, channel_chat=chat)
        return schedule._replace(prompt=services.secrets.redact(schedule.prompt), channel_chat=chat)

    def row(self) -> dict[str, Any]:
        return {**self._asdict(), "next_run_at": next_time(self.cron, self.timezone, time.time()).isoformat()}


def configured(services: Services) -> tuple[dict[str, Schedule], list[Problem]]:
    """The config's sound schedules, and what is wrong with the others."""
    schedules: dict[str, Schedule] = {}
    problems = []
    for table in services.sections.get(SECTION, ()):
        try:
            if table["name"] in schedules:
                raise ConfigError("Another has its name. Give each its own.")
            schedules[table["name"]] = Schedule.of(services, {**table, "configured": True})
        except ConfigError as error:
            problems.append(services.registry.sources.problem(SECTION, f"{table['name']!r} will not run. {error}"))
    return schedules, problems


async def list_schedules(services: Services) -> list[dict[str, Any]]:
    schedules = await _in_force(services)
    return [schedules[name].row() for name in sorted(schedules)]


async def new_schedule(services: Services, fields: Mapping[str, Any]) -> Schedule:
    """Checked, and ready for `save`."""
    schedule, others = Schedule.of(services, fields), await _in_force(services)
    if schedule.name in others:
        raise ConfigError(f"There is a schedule {schedule.name!r} already. Update it, or choose another name.")
    if sum(not each.configured for each in others.values()) >= MAX_SCHEDULES:
        raise ConfigError(f"There are {MAX_SCHEDULES} schedules already. Delete one, or add it to [[{SECTION}]].")
    return schedule


async def changed_schedule(services: Services, name: str, changes: Mapping[str, Any]) -> Schedule:
    """Checked, and ready for `save`. None leaves a field as it is."""
    given = {key: value for key, value in changes.items() if value is not None}
    if given.get("channel") == "":
        given["channel_chat"] = ""
    return Schedule.of(services, {**(await changeable(services, name))._asdict(), **given})


async def changeable(services: Services, name: str) -> Schedule:
    if name not in (schedules := await _in_force(services)):
        raise ConfigError(f"There is no schedule {name!r}.{did_you_mean(name, schedules) or ' None has been made.'}")
    if schedules[name].configured:
        raise ConfigError(f"The schedule {name!r} comes from the config. Change it there, in [[{SECTION}]].")
    return schedules[name]


async def save(services: Services, schedule: Schedule) -> dict[str, Any]:
    queue, after = await job_queue(services), time.time()
    # Only what is older is cancelled, so of two that save at once, one remains.
    older = await _entries(queue, schedule.name)
    timing = schedule.cron, schedule.timezone
    alike = {job.id for job in older if (job.payload.get("cron"), job.payload.get("timezone")) == timing}
    # A run that is due, or was missed, outlasts a change that leaves the times alone.
    after = min([after, *(job.payload["due"] - 1 for job in older if job.payload.get("entry") in alike)])
    await add_tick(queue, await queue.enqueue(SCHEDULE, {"v": VERSION, **schedule._asdict()}), schedule, after)
    await _cancel(queue, older)
    return schedule.row()


async def delete_schedule(services: Services, name: str) -> dict[str, Any]:
    await changeable(services, name)
    queue = await job_queue(services)
    await _cancel(queue, await _entries(queue, name))
    return {"deleted": [name]}


async def reconcile(services: Services) -> None:
    """Make the queue's copy of the config's schedules match it, and see that every schedule has its next tick."""
    queue = await job_queue(services)
    wanted, problems = configured(services)
    for problem in problems:
        services.registry.warn(str(problem))
    for name, entry in (await stored(queue)).items():
        schedule = Schedule(**payload_of(entry))
        if schedule == wanted.get(name) or not (schedule.configured or name in wanted):
            wanted.pop(name, None)
            await add_tick(queue, entry.id, schedule, time.time())
        elif name not in wanted:
            await _cancel(queue, await _entries(queue, name))
        elif not schedule.configured:
            services.registry.warn(f"The schedule {name!r} of the config replaces one of that name.", fault=False)
    for schedule in wanted.values():
        await save(services, schedule)


async def add_tick(queue: JobQueue, entry_id: str, schedule: Schedule, after: float) -> None:
    due = int(next_time(schedule.cron, schedule.timezone, after).timestamp())
    payload = {"v": VERSION, "name": schedule.name, "entry": entry_id, "due": due}
    await queue.enqueue(TICK, payload, job_id=f"{entry_id}.{due}", run_at=due)


async def stored(queue: JobQueue) -> dict[str, Job]:
    """The newest entry under each name."""
    entries = await queue.jobs(kinds=[SCHEDULE], states=["queued"], limit=EVERY)
    return {payload_of(entry)["name"]: entry for entry in reversed(entries)}


async def _in_force(services: Services) -> dict[str, Schedule]:
    """With the config as it is now, whether or not a gateway has read it."""
    made = (Schedule(**payload_of(entry)) for entry in (await stored(await job_queue(services))).values())
    return {each.name: each for each in made if not each.configured} | configured(services)[0]


async def _entries(queue: JobQueue, name: str) -> list[Job]:
    """A schedule's entries and ticks."""
    jobs = await queue.jobs(kinds=[SCHEDULE, TICK], states=["queued", "running"], limit=EVERY)
    return [job for job in jobs if job.payload["name"] == name]


async def _cancel(queue: JobQueue, jobs: list[Job]) -> None:
    for job in reversed(jobs):  # or an older entry would be in force for a moment
        await queue.cancel(job.id)
