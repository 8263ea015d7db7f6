"""Looking at jobs, and retrying or cancelling them."""

from datetime import UTC, datetime
from typing import Any

from bos.core import ConfigError, Job, JobState, Services, did_you_mean, job_queue
from bos.exts.automation.runs import RUN, turn_id_of
from bos.exts.automation.schedules import SCHEDULE, TICK

_BOOKKEEPING = (SCHEDULE, TICK)


class UnknownJob(ConfigError):
    pass


async def list_jobs(
    services: Services, *, state: JobState | None, kind: str | None, limit: int
) -> list[dict[str, Any]]:
    """The newest first. A schedule's own jobs are left out, unless `kind` asks for them."""
    queue, window = await job_queue(services), limit
    while True:
        jobs = await queue.jobs(kinds=[kind] if kind else [], states=[state] if state else [], limit=window)
        wanted = [job for job in jobs if kind or job.kind not in _BOOKKEEPING]
        if len(wanted) >= limit or len(jobs) < window:
            return [_row(services, job) for job in wanted[:limit]]
        window *= 4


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
    if not await (await job_queue(services)).cancel(job_id):
        state = (await _find(services, job_id)).state
        raise ConfigError(f"The state of job {job_id} is {state}. Only a queued or running job can be cancelled.")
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
    if (await _find(services, job_id)).kind in _BOOKKEEPING:
        raise ConfigError(f"The job {job_id} belongs to a schedule. Change that with: boscli schedule")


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
