"""Looking at jobs, and retrying or cancelling them."""

from datetime import UTC, datetime
from typing import Any

from bos.core import ConfigError, Job, JobState, Services, did_you_mean, job_queue
from bos.exts.automation.rules.events import ACTION_JOB, EVENT_JOB
from bos.exts.automation.runs import RUN, turn_id_of
from bos.exts.automation.schedules import SCHEDULE, TICK

_LOOK_BACK = 1000


class UnknownJob(ConfigError):
    pass


async def list_jobs(
    services: Services, *, state: JobState | None, kind: str | None, limit: int
) -> list[dict[str, Any]]:
    """The newest first. Bookkeeping is left out, unless `kind` asks for it."""
    queue, states = await job_queue(services), [state] if state else []
    jobs = await queue.jobs(kinds=[kind] if kind else [RUN, ACTION_JOB], states=states, limit=limit)
    if not kind:  # a queue cannot leave kinds out, and bookkeeping may be nearly all that it holds
        recent = await queue.jobs(states=states, limit=limit + _LOOK_BACK)
        jobs = list({job.id: job for job in (*recent, *jobs) if _is_news(job)}.values())
    return [_row(services, job) for job in jobs[:limit]]


def _is_news(job: Job) -> bool:
    """An event's job fails when its outcome hook does."""
    return job.state == "failed" if job.kind == EVENT_JOB else not _is_bookkeeping(job)


def _is_bookkeeping(job: Job) -> bool:
    return job.kind in (SCHEDULE, TICK) or job.kind.startswith("gateway.")  # the latter are a cluster's messages


async def show_job(services: Services, job_id: str) -> dict[str, Any]:
    job = await _find(services, job_id)
    return _row(services, job) | ({"failed_calls": await _failed_calls(services, job)} if job.kind == RUN else {})


async def retry_job(services: Services, job_id: str) -> dict[str, Any]:
    await _refuse_bookkeeping(services, job_id)
    if not await (await job_queue(services)).retry(job_id):
        state = (await _find(services, job_id)).state
        raise ConfigError(f"The state of job {job_id} is {state}. Only a failed or cancelled job can be retried.")
    return await show_job(services, job_id)


async def cancel_job(services: Services, job_id: str) -> dict[str, Any]:
    await _refuse_bookkeeping(services, job_id)
    queue = await job_queue(services)
    if not await queue.cancel(job_id):
        state = (await _find(services, job_id)).state
        raise ConfigError(f"The state of job {job_id} is {state}. Only a queued or running job can be cancelled.")
    if (job := await _find(services, job_id)).kind == RUN:
        from bos.gateway import cancel_message

        # In a cluster its turn is a job too, which goes on by itself if the node that waited for it has died.
        await cancel_message(queue, turn_id_of(job))
    return await show_job(services, job_id)


async def queued_run(services: Services, job_id: str) -> dict[str, str]:
    """What whoever queued a run is told."""
    job = await _find(services, job_id)
    return {"job_id": job.id, "chat_id": job.payload["chat_id"], "state": job.state}


async def _find(services: Services, job_id: str) -> Job:
    queue = await job_queue(services)
    if job := await queue.job(job_id):
        return job
    hint = did_you_mean(job_id, [job.id for job in await queue.jobs()], list_choices=False)
    raise UnknownJob(f"There is no job {job_id!r}.{hint or ' List them with: boscli jobs list'}")


async def _refuse_bookkeeping(services: Services, job_id: str) -> None:
    if _is_bookkeeping(await _find(services, job_id)):
        raise ConfigError(f"The job {job_id} belongs to a schedule or a chat. Change or stop that instead.")


async def _failed_calls(services: Services, job: Job) -> list[dict[str, str]]:
    """From the chat, so that they show while it runs, and after a restart or a failure."""
    records, turn_id = await services.chat_store.read(job.payload["chat_id"]), turn_id_of(job)
    messages = [record["llm_message"] for record in records if record["turn_id"] == turn_id]
    tools = {call["id"]: call["function"]["name"] for each in messages for call in each.get("tool_calls", ())}
    return [
        {"tool": tools.get(each["tool_call_id"], ""), "error": each["content"].removeprefix("Error: ")}
        for each in messages
        if each["role"] == "tool" and each["content"].startswith("Error: ")
    ]


def _row(services: Services, job: Job) -> dict[str, Any]:
    times = {"created_at": job.created_at, "run_at": job.run_at, "ended_at": job.ended_at}
    shown = {key: at and datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") for key, at in times.items()}
    texts = services.secrets.masked_text({"payload": job.payload, "result": job.result, "error": job.error})
    return {**job._asdict(), **shown, **texts}
