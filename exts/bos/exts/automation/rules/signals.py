"""POST /v1/health-signals: version 4 of Alertmanager's webhook, which Grafana's extends."""

from typing import Any, Literal

import pydantic

from bos.core import BosError, job_queue
from bos.exts.automation.rules.dispatch import EVENT_JOB, dispatcher_of
from bos.exts.automation.rules.events import digest, make_event
from bos.gateway import Call, Endpoint, Refusal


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
    counts = {"accepted": 0, "repeated": 0, "unmatched": 0}
    for alert in call.data.alerts:
        fingerprint = alert.fingerprint or digest(alert.labels)
        fields = {**dict(alert), "annotations": alert.annotations or {}, "fingerprint": fingerprint}
        event = make_event(services.secrets, "health_signal", [], receiver=call.data.receiver, **fields)
        if not dispatcher.wanting(event):
            counts["unmatched"] += 1
            continue
        # An alert is sent again whenever its group changes, at each repeat_interval, and at times by each replica.
        job_id = f"signal-{digest(fingerprint, alert.starts_at, alert.status, call.data.receiver)}"
        try:
            queue = await job_queue(services)
            counts["repeated" if await queue.job(job_id) else "accepted"] += 1
            await queue.enqueue(EVENT_JOB, event, job_id=job_id)
        except BosError as error:  # Alertmanager tries again only after a 5xx
            raise Refusal(503, str(error)) from error
    return counts


ENDPOINT = Endpoint("POST", "/v1/health-signals", health_signals, Notification)
