"""The arena over HTTP."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import pydantic

from bos.core import ApprovalRequest, Decision, clean_json
from bos.exts.evaluation.arena import combining, settling
from bos.exts.evaluation.arena.rounds import UnknownRound
from bos.exts.evaluation.arena.running import run_round
from bos.exts.tools.contract import ConflictError
from bos.gateway import Call, Endpoint, Frame, Refusal

_ROUNDS = "/v1/arena/rounds"
_CandidateName = str | pydantic.StrictInt  # strict, or `true` would be candidate 1


class NewRound(pydantic.BaseModel, extra="forbid"):
    prompt: str
    models: list[str] = []
    verify: str | None = pydantic.Field(None, description="A command that is run in each copy. Exit status 0 passes.")
    judge: str | None = pydantic.Field(None, description="A model that marks each candidate.")
    chat_id: str | None = pydantic.Field(None, description="The chat to go on from, which may be new.")
    agent: str | None = None
    can_ask: bool = pydantic.Field(False, description="Send requests for approval to the chat, instead of denying.")


class RoundFilters(pydantic.BaseModel, extra="forbid"):
    chat_id: str | None = None
    limit: int = pydantic.Field(20, ge=1, le=1000)


class Acceptance(pydantic.BaseModel, extra="forbid"):
    candidate: _CandidateName = pydantic.Field(description="Its number, or its model.")
    allow_protected: bool = pydantic.Field(False, description="A person agreed to its changes to protected files.")


class Merge(pydantic.BaseModel, extra="forbid"):
    candidates: list[_CandidateName] = []
    model: str | None = None


class Stitch(pydantic.BaseModel, extra="forbid"):
    files: dict[str, _CandidateName] = pydantic.Field(
        description="From each path to the candidate that it is taken from."
    )
    answer: _CandidateName | None = pydantic.Field(None, description="The candidate whose answer goes with the files.")


async def create(call: Call) -> Any:
    """Run a round, and return it when every candidate has ended."""
    runtime, request = call.runtime, dict(call.data)

    async def approve(asked: ApprovalRequest) -> Decision | None:
        def publish(frame: Frame) -> None:
            address = {"chat_id": root.chat_id, "turn_id": root.turn_id, "message_id": root.turn_id}
            topics = f"chat:{root.chat_id}", f"message:{root.turn_id}"
            runtime.hub.publish({**frame, **address, "actor": root.agent_name}, topics, len(asked.detail))

        root = asked.turn.root
        return await runtime.approvals.ask(publish, asked)

    approver = approve if request.pop("can_ask") else None
    running = asyncio.create_task(run_round(runtime.app.services, approve=approver, **request))
    stopping = asyncio.create_task(runtime.stopping.wait())
    try:
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        stopping.cancel()
        await asyncio.wait([running, stopping])
    if running.cancelled():
        raise Refusal(503, "The gateway stopped before the round ended. Run it again.")
    return running.result()


async def rounds(call: Call) -> Any:
    """The newest rounds."""
    return await settling.list_rounds(call.runtime.app.services, **dict(call.data))


async def show(call: Call) -> Any:
    """A round, with each candidate's answer, changes, verdicts, cost and time."""
    return await settling.show_round(call.runtime.app.services, _id(call))


async def accept(call: Call) -> Any:
    """Apply a candidate's changes to the workspace, and add its answer to the chat."""
    services, data = call.runtime.app.services, call.data
    return await settling.accept(services, _id(call), data.candidate, allow_protected=data.allow_protected)


async def dismiss(call: Call) -> Any:
    """End a round and apply nothing. One that is running is stopped."""
    return await settling.dismiss(call.runtime.app.services, _id(call))


async def merge(call: Call) -> Any:
    """Have a model combine the answers into a further candidate."""
    return await combining.merge(call.runtime.app.services, _id(call), call.data.candidates, call.data.model)


async def stitch(call: Call) -> Any:
    """Make a further candidate from chosen files of several."""
    return await combining.stitch(call.runtime.app.services, _id(call), call.data.files, call.data.answer)


def _id(call: Call) -> str:
    return str(call.request.path_params["round_id"])


def _with_statuses(handler: Callable[[Call], Awaitable[Any]]) -> Callable[[Call], Awaitable[Any]]:
    @functools.wraps(handler)
    async def handle(call: Call) -> Any:
        try:
            return clean_json(await handler(call))
        except (UnknownRound, ConflictError) as error:
            raise Refusal(404 if isinstance(error, UnknownRound) else 409, str(error)) from None

    return handle


ENDPOINTS = [
    Endpoint("POST", _ROUNDS, _with_statuses(create), NewRound),
    Endpoint("GET", _ROUNDS, _with_statuses(rounds), RoundFilters),
    Endpoint("GET", _ROUNDS + "/{round_id}", _with_statuses(show)),
    Endpoint("POST", _ROUNDS + "/{round_id}/accept", _with_statuses(accept), Acceptance),
    Endpoint("POST", _ROUNDS + "/{round_id}/dismiss", _with_statuses(dismiss)),
    Endpoint("POST", _ROUNDS + "/{round_id}/merge", _with_statuses(merge), Merge),
    Endpoint("POST", _ROUNDS + "/{round_id}/stitch", _with_statuses(stitch), Stitch),
]
