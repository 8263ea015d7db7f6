"""Takes an event to the rules and hooks that want it."""

import logging
import time
from collections.abc import Awaitable, Iterable
from contextlib import nullcontext

from bos.core import Services, describe_exception, job_queue
from bos.exts.automation.rules.events import EVENT_JOB, Event, digest
from bos.exts.automation.rules.limits import Firings
from bos.exts.automation.rules.listeners import Listener, read_listeners
from bos.exts.automation.rules.outcomes import Commands
from bos.exts.automation.rules.plugin import RULES

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self.listeners, problems = read_listeners(services)
        for problem in problems:
            services.registry.warn(problem)
        self._firings = {each.name: Firings(services, each) for each in self.listeners if each.section == RULES}
        self._commands = Commands(services)

    def wanting(self, event: Event) -> list[Listener]:
        return [each for each in self.listeners if each.wants(event)]

    async def deliver(self, event: Event, listener: Listener) -> None:
        if listener.section == RULES:
            await self._firings[listener.name].fire(event)
        else:
            await self._commands.run(listener, event)

    def send_soon(self, event: Event, listeners: Iterable[Listener]) -> None:
        """Without waiting. That a chat is idle is not yet known, so that event waits in the queue to be checked."""
        for listener in (each for each in listeners if each.wants(event)):
            work = self._check_later(event) if event["event"] == "chat_idle" else self.deliver(event, listener)
            self._services.spawn(_reporting(work, listener))

    async def _check_later(self, event: Event) -> None:
        seconds = event["idle_seconds"]
        job_id = f"idle-{digest(event['chat_id'], event['turn_id'], seconds)}"
        await (await job_queue(self._services)).enqueue(EVENT_JOB, event, job_id=job_id, run_at=time.time() + seconds)


async def dispatcher_of(services: Services) -> Dispatcher:
    return await services.resource(Dispatcher, lambda: nullcontext(Dispatcher(services)))


async def _reporting(work: Awaitable[None], listener: Listener) -> None:
    try:
        await work
    except Exception as error:  # noqa: BLE001 - any job runner; and the turn must not fail for it
        logger.warning("%s (%s) failed: %s", listener.key, listener.name, describe_exception(error))
