"""A gateway's part: it runs rules' actions, and the events that waited in the queue."""

import asyncio
from typing import Any

from bos.core import BosError, ConfigError, Job, Services, job_queue
from bos.exts.automation.rules.contract import CHAIN, Firing, pep_rule_action
from bos.exts.automation.rules.dispatch import dispatcher_of
from bos.exts.automation.rules.events import ACTION_JOB, EVENT_JOB, VERSION, Event, chain_in
from bos.exts.automation.rules.plugin import RULES
from bos.gateway import Runtime

_CONCURRENCY = 4


async def serve_actions(runtime: Runtime) -> None:
    services = runtime.app.services
    rules = {each.name: each for each in (await dispatcher_of(services)).listeners if each.section == RULES}

    async def act(job: Job) -> Any:
        name = _payload(job)["rule"]
        if name not in rules:
            raise ConfigError(f"Rule {name!r} is removed or off. See `boscli doctor`, and then retry this job.")
        kind, settings = rules[name].action(services)
        firing = Firing(job.id, name, job.payload["event"], runtime)
        return await services.registry.invoke(pep_rule_action.name, kind, firing=firing, **settings)

    await (await job_queue(services)).serve(ACTION_JOB, act, concurrency=_CONCURRENCY, stopping=runtime.stopping)


async def serve_events(runtime: Runtime) -> None:
    services = runtime.app.services
    dispatcher = await dispatcher_of(services)

    async def tell(job: Job) -> Any:
        event = _payload(job)
        if event["event"] == "chat_idle" and not await _is_still_idle(services, event):
            return "The chat has moved on."
        listeners = dispatcher.wanting(event)
        endings = await asyncio.gather(*(dispatcher.deliver(event, each) for each in listeners), return_exceptions=True)
        if failure := next(filter(None, endings), None):
            raise failure
        return {"matched": [each.name for each in listeners]}

    await (await job_queue(services)).serve(EVENT_JOB, tell, concurrency=_CONCURRENCY, stopping=runtime.stopping)


def _payload(job: Job) -> dict[str, Any]:
    if not isinstance(job.payload, dict) or job.payload.get("v") != VERSION:
        raise BosError("This job is from another version of BOS. Upgrade this gateway, and retry the job.")
    return job.payload


async def _is_still_idle(services: Services, event: Event) -> bool:
    """Runs that rules started since do not count: one idle rule must not put off another for good."""
    for record in reversed(await services.chat_store.read(event["chat_id"])):
        if record["turn_id"] == event["turn_id"]:
            return True
        is_prompt = record["llm_message"].get("role") == "user" and not record["is_summary"]
        if is_prompt and len(chain_in(record["metadata"])) <= len(event[CHAIN]):
            return False
    return False
