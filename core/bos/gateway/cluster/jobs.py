"""A message as a job. The job's lock is its chat, and its result is the turn's last frame."""

import json
from typing import Any, TypedDict

from bos.core import Job, JobQueue
from bos.core.agent.prompts import Prompt
from bos.core.secrets import Secrets
from bos.gateway.hub import Frame
from bos.gateway.messages import MAX_WAITING, Message, Refusal, Ticket, interrupted
from bos.gateway.turns import prompt_of

# A payload of another shape gets another kind, which nodes that cannot read it leave alone.
KIND = "gateway.message.v1"


class Payload(TypedDict):
    message: Message
    prompt: Prompt | None
    """With the attachments in it, since other nodes do not have the files."""
    options: dict[str, Any]


async def payload_of(ticket: Ticket, secrets: Secrets) -> Payload:
    message = ticket.message.copy()
    prompt = await prompt_of(message)  # what could never be answered is not accepted
    if not _is_json(options := dict(ticket.options)):
        raise Refusal(400, "A message's options must be plain JSON, since another node may run it.")
    message["text"] = secrets.redact(message["text"])
    if not message["attachments"]:
        return Payload(message=message, prompt=None, options=options)
    message["attachments"] = []
    message["mode"] = "queue" if message["mode"] == "steer" else message["mode"]
    if isinstance(prompt, str):
        prompt = secrets.redact(prompt)
    else:
        prompt = [{**part, "text": secrets.redact(part["text"])} if "text" in part else part for part in prompt]
    return Payload(message=message, prompt=prompt, options=options)


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


async def open_jobs(queue: JobQueue) -> list[Job]:
    """The newest first. Nodes check the limit apart, so together they can pass it a little."""
    return await queue.jobs(kinds=[KIND], states=["queued", "running"], limit=2 * MAX_WAITING)


def job_id_of(message_id: str, tries: int) -> str:
    """A message that failed may be sent again, and is then a new job."""
    return f"message-{message_id}-{tries}"


async def jobs_of(queue: JobQueue, message_id: str) -> list[Job]:
    jobs: list[Job] = []
    while job := await queue.job(job_id_of(message_id, len(jobs))):
        jobs.append(job)
    return jobs


async def cancel_message(queue: JobQueue, message_id: str) -> None:
    """From any process. Only a cluster keeps its messages in the queue, so on one machine this finds none."""
    for job in await jobs_of(queue, message_id):
        await queue.cancel(job.id)


def outcome_of(job: Job) -> Frame | None:
    if job.state == "failed":
        return {"type": "error", "text": job.error or "The message's job failed.", "status": 500}
    return job.result if job.state == "succeeded" else interrupted() if job.state == "cancelled" else None
