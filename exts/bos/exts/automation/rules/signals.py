"""POST /v1/health-signals: version 4 of Alertmanager's webhook, which Grafana's extends."""

import asyncio
from typing import Any, Literal

import pydantic

from bos.core import BosError, JobQueue, job_queue
from bos.exts.automation.rules.dispatch import dispatcher_of
from bos.exts.automation.rules.events import EVENT_JOB, Event, digest, make_event
from bos.gateway import Call, Endpoint, Refusal

_AT_ONCE = 32


class Alert(pydantic.BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    annotations: dict[str, str] | None = None
    starts_at: str = pydantic.Field(alias="startsAt")
    ends_at: str = pydantic.Field("", alias="endsAt")
    url: str = pydantic.Field("", alias="generatorURL")
    fingerprint: str = ""


class Notification(pydantic.BaseModel):
    """Its other fields only repeat what the alerts say."""

    alerts: list[Alert]
    receiver: str = ""


async def health_signals(call: Call) -> Any:
    """Take alerts from Alertmanager. Each new one is a `health_signal` event for rules and outcome hooks."""
    services = call.runtime.app.services
    dispatcher = await dispatcher_of(services)
    wanted = []
    for alert in call.data.alerts:
        fingerprint = alert.fingerprint or digest(alert.labels)
        fields = {**dict(alert), "annotations": alert.annotations or {}, "fingerprint": fingerprint}
        event = make_event(services.secrets, "health_signal", [], receiver=call.data.receiver, **fields)
        if dispatcher.wanting(event):
            # An alert comes again whenever its group changes, at each repeat_interval, and at times from each replica.
            wanted.append((f"signal-{digest(fingerprint, alert.starts_at, alert.status, call.data.receiver)}", event))
    distinct, accepted = list(dict(wanted).items()), 0
    try:
        queue = await job_queue(services)
        for at in range(0, len(distinct), _AT_ONCE):
            accepted += sum(await asyncio.gather(*(_store(queue, *each) for each in distinct[at : at + _AT_ONCE])))
    except BosError as error:  # Alertmanager tries again only after a 5xx
        raise Refusal(503, str(error)) from error
    return {"accepted": accepted, "repeated": len(wanted) - accepted, "unmatched": len(call.data.alerts) - len(wanted)}


async def _store(queue: JobQueue, job_id: str, event: Event) -> bool:
    """False for a repeat."""
    if is_new := await queue.job(job_id) is None:
        await queue.enqueue(EVENT_JOB, event, job_id=job_id)
    return is_new


ENDPOINT = Endpoint("POST", "/v1/health-signals", health_signals, Notification)
