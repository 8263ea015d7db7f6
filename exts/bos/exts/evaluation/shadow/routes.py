"""Captures over HTTP. Each gateway has those of its own machine."""

from typing import Any

import pydantic

from bos.exts.evaluation.shadow.listing import DEFAULT_LIMIT, list_captures
from bos.exts.evaluation.shadow.storage import NotFound, Store
from bos.gateway import Call, Endpoint, Refusal


class CaptureFilters(pydantic.BaseModel, extra="forbid"):
    chat_id: str | None = pydantic.Field(None, description="Only this chat.")
    limit: int = pydantic.Field(DEFAULT_LIMIT, ge=1, le=1000)


async def captures(call: Call) -> Any:
    """The newest captures of shadow evals, with the state of their replays."""
    return await list_captures(call.runtime.app.services, **dict(call.data))


async def delete(call: Call) -> Any:
    """Delete a capture with its scorecards; or, by `<capture id>.<variant>`, one replay's scorecard."""
    try:
        await Store(call.runtime.app.services).delete(given := call.request.path_params["id"])
    except NotFound as error:
        raise Refusal(404, str(error)) from None
    return {"deleted": [given]}


ENDPOINTS = [
    Endpoint("GET", "/v1/shadow-evals", captures, CaptureFilters),
    Endpoint("DELETE", "/v1/shadow-evals/{id}", delete),
]
