"""The gateway's side of schedules: a tick that is due queues a run, and the next tick."""

import asyncio
import logging
import time
from datetime import UTC, datetime
from functools import partial

from bos.core import ConfigError, Job, Services, StoreError, job_queue
from bos.exts.automation.runs import RUN, enqueue_run, payload_of
from bos.exts.automation.schedules import EVERY, TICK, Schedule, add_tick, reconcile, stored

logger = logging.getLogger(__name__)

ON_TIME_SECONDS = 300
_RETRY_SECONDS = 5


async def serve_schedules(services: Services, stopping: asyncio.Event) -> None:
    await reconcile(services)
    await (await job_queue(services)).serve(TICK, partial(_persist, services), concurrency=1, stopping=stopping)


async def _persist(services: Services, tick: Job) -> str:
    """A tick that failed would be its schedule's last. Each of its steps is safe to repeat."""
    name = payload_of(tick)["name"]
    while True:
        try:
            return await _tick(services, tick)
        except StoreError as error:
            logger.error("The schedule %r waits for the job queue: %s", name, error)
            await asyncio.sleep(_RETRY_SECONDS)


async def _tick(services: Services, tick: Job) -> str:
    queue, name, due = await job_queue(services), tick.payload["name"], tick.payload["due"]
    entry = (await stored(queue)).get(name)
    if entry is None or entry.id != tick.payload["entry"]:
        return "The schedule has been changed or deleted."
    schedule, now = Schedule(**payload_of(entry)), time.time()
    if not schedule.catch_up and now - due > ON_TIME_SECONDS:
        await add_tick(queue, entry.id, schedule, now - ON_TIME_SECONDS)
        return _skipped(name, "it was missed, and catch_up is off.")
    await add_tick(queue, entry.id, schedule, max(now, due))  # the clock may have been set back
    unfinished = await queue.jobs(kinds=[RUN], states=["queued", "running"], limit=EVERY)
    if any(run.payload["metadata"].get("schedule") == name for run in unfinished):
        return _skipped(name, "its last run has not ended.")
    try:
        return await enqueue_run(
            services,
            schedule.prompt,
            surface="schedule",
            actor=schedule.actor,
            channel=schedule.channel,
            channel_chat=schedule.channel_chat,
            job_id=f"{name}-{datetime.fromtimestamp(due, UTC):%Y%m%dT%H%MZ}",
            metadata={"schedule": name},
        )
    except ConfigError as error:  # its actor or channel has been removed
        return _skipped(name, str(error))


def _skipped(name: str, reason: str) -> str:
    logger.warning("The schedule %r skipped a run: %s", name, reason)
    return f"Skipped: {reason}"
