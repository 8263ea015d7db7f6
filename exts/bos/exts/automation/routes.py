"""Queued runs over HTTP."""

from typing import Any

import pydantic
from starlette.responses import JSONResponse

from bos.core import StoreError
from bos.exts.automation.jobs import UnknownJob, queued_run, show_job
from bos.exts.automation.runs import enqueue_run
from bos.gateway import Call, Endpoint, Refusal


class QueuedRun(pydantic.BaseModel, extra="forbid"):
    prompt: str
    actor: str | None = pydantic.Field(None, description="Who is asked, if not the main actor.")
    channel: str | None = pydantic.Field(None, description="The channel that the answer is delivered to.")
    channel_chat: str | None = pydantic.Field(None, description="The chat on that channel.")


async def nanite(call: Call) -> Any:
    """Queue an unattended run in this chat, which may be new, and return at once."""
    services, chat_id = call.runtime.app.services, call.request.path_params["chat_id"]
    try:
        job_id = await enqueue_run(services, surface="nanite", chat_id=chat_id, **dict(call.data))
    except StoreError as error:
        raise Refusal(503, f"The run may not have been queued: {error}") from error
    return JSONResponse(await queued_run(services, job_id), 202)


async def job(call: Call) -> Any:
    """A job's state, and its result or error."""
    try:
        return await show_job(call.runtime.app.services, call.request.path_params["job_id"])
    except UnknownJob as error:
        raise Refusal(404, str(error)) from None


ENDPOINTS = [
    Endpoint("POST", "/v1/sessions/{chat_id:path}/nanite", nanite, QueuedRun),
    Endpoint("GET", "/v1/jobs/{job_id:path}", job),
]
