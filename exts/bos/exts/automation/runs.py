"""Agent runs that wait in the job queue for a gateway, and that nobody attends."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from bos.core import (
    BosError,
    ConfigError,
    Envelope,
    Job,
    Services,
    StoreError,
    check_format,
    clean_json,
    did_you_mean,
    job_queue,
)
from bos.exts.automation.schedule_options import CONCURRENT_RUNS, DEFAULT_CONCURRENT_RUNS
from bos.sdk import BosApp, check_chat_id, new_chat_id

if TYPE_CHECKING:
    from bos.gateway import Frame, Runtime, Ticket

VERSION = 1
"""Of the payloads of runs, schedules and ticks."""
RUN = "agent_run"
JOB_KEY = "job_id"
"""In the metadata of every unattended turn."""
BUSY_SECONDS = 2.0
MAX_PROMPT = 1_000_000


async def enqueue_run(
    services: Services,
    prompt: str,
    *,
    surface: str,
    actor: str | None = None,
    chat_id: str | None = None,
    channel: str | None = None,
    channel_chat: str | None = None,
    job_id: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> str:
    """Returns the job's id, or raises `ConfigError`. The answer also goes to `channel_chat` on `channel`."""
    if channel and channel_chat is None and chat_id and chat_id.startswith(f"{channel}:"):
        channel_chat = chat_id.removeprefix(f"{channel}:")
    check_run(services, prompt, actor=actor, chat_id=chat_id, channel=channel, channel_chat=channel_chat)
    texts = {"prompt": prompt, "metadata": {**(metadata or {}), "surface": surface}}
    payload = {
        "v": VERSION,
        **services.secrets.masked_text(clean_json(texts)),
        "actor": actor,
        "chat_id": chat_id or new_chat_id(),
        "channel": channel,
        "channel_chat": channel_chat,
    }
    queue = await job_queue(services)
    stored, lock = clean_json(payload), chat_id and f"{RUN}:{chat_id}"
    return await queue.enqueue(RUN, stored, job_id=job_id, lock=lock, chat_id=stored["chat_id"])


def check_run(
    services: Services,
    prompt: str,
    *,
    actor: str | None = None,
    chat_id: str | None = None,
    channel: str | None = None,
    channel_chat: str | None = None,
) -> None:
    """Raises now what would otherwise go wrong when nobody is looking."""
    if not prompt.strip():
        raise ConfigError("The prompt is empty. Say what the agent should do.")
    if len(prompt) > MAX_PROMPT:
        raise ConfigError(f"The prompt is over {MAX_PROMPT:,} characters. Put the text in a file, and name that.")
    if chat_id is not None:
        check_chat_id(chat_id)
    if actor is not None and actor not in (actors := actor_names(services)):
        raise ConfigError(f"There is no actor {actor!r}.{did_you_mean(actor, actors)}")
    channels = [each["channel_id"] for each in _runtime_table(services).get("channels", ())]
    if channel is not None and channel not in channels:
        hint = did_you_mean(channel, channels) or " Add it to [[runtime.channels]]."
        raise ConfigError(f"There is no channel {channel!r}.{hint}")
    if bool(channel) != bool(channel_chat):
        raise ConfigError("An answer is delivered to one chat of a channel. Give both channel and channel_chat.")


def actor_names(services: Services) -> list[str]:
    return list(_runtime_table(services).get("actors") or [BosApp.of(services).main_actor])


def _runtime_table(services: Services) -> Mapping[str, Any]:
    table: Mapping[str, Any] = BosApp.of(services).config.get("runtime", {})
    return table


def payload_of(job: Job) -> dict[str, Any]:
    check_format(job.payload, f"The job {job.id}", VERSION)
    return {key: value for key, value in job.payload.items() if key != "v"}


def turn_id_of(job: Job) -> str:
    """The same after a cut-off, so that the turn goes on; and another after a retry, so that it starts afresh."""
    return f"{job.id}.{job.retries}" if job.retries else job.id


async def serve_runs(runtime: Runtime) -> None:
    queue = await job_queue(runtime.app.services)
    limit = runtime.app.services.sections.get(CONCURRENT_RUNS, DEFAULT_CONCURRENT_RUNS)
    await queue.serve(RUN, partial(_run, runtime), concurrency=limit, stopping=runtime.stopping)


async def _run(runtime: Runtime, job: Job) -> str:
    run = payload_of(job)
    frame = await _last_frame(runtime, job)
    answered, text = frame["type"] == "turn_end", runtime.app.services.secrets.redact(frame["text"])
    if frame.get("status") == 503 and runtime.stopping.is_set():
        await asyncio.Event().wait()  # not a failure: this is about to be cut off, and so queued again
    if run["channel"] and not frame.get("cancelled"):
        content, sender = text if answered else f"Error: {text}", run["actor"] or runtime.actors.main
        await runtime.mail.deliver(Envelope(sender, f"channel:{run['channel']}", content, run["channel_chat"]))
    if not answered:
        raise BosError(text)
    return text


async def _last_frame(runtime: Runtime, job: Job) -> Frame:
    from bos.gateway import Refusal

    while True:
        try:
            ticket = await _submit(runtime, job)
            break
        except Refusal as refusal:
            if refusal.status != 429 and not isinstance(refusal.__cause__, StoreError):
                return {"type": "error", "text": str(refusal), "status": refusal.status}
        await asyncio.sleep(BUSY_SECONDS)  # a gateway that is full, or has lost its database, is no fault of the run
    try:
        return await asyncio.shield(ticket.outcome)
    except asyncio.CancelledError:
        await runtime.withdraw(ticket)
        raise


async def _submit(runtime: Runtime, job: Job) -> Ticket:
    run = job.payload
    return await runtime.submit(
        run["chat_id"],
        run["prompt"],
        actor=run["actor"],
        metadata={**run["metadata"], JOB_KEY: job.id},
        can_ask=False,
        durable=False,  # the job is what outlasts a restart
        message_id=turn_id_of(job),
        mentions=False,
    )
