"""The gateway's own routes. Each is a thin form of an operation that the CLI or the WebSocket has too."""

import os
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Any, Literal

import pydantic
from starlette.datastructures import UploadFile

from bos.core import Decision, state_in
from bos.gateway.endpoints import Call, Endpoint, event_stream, json_response, openapi
from bos.gateway.messages import Mode, Refusal, Ticket
from bos.gateway.runtime import Runtime
from bos.gateway.uploads import Uploads
from bos.sdk import chats, new_chat_id


class Strict(pydantic.BaseModel, extra="forbid"):
    pass


class Sent(Strict):
    text: str = ""
    actor: str | None = pydantic.Field(None, description="Who answers, unless the text starts with a mention.")
    mode: Mode = pydantic.Field("queue", description="What happens if a turn is running.")
    attachments: list[str] = pydantic.Field([], max_length=20, description="Ids of uploads, or URLs of images.")
    requester: dict[str, str] | None = None
    message_id: str = pydantic.Field(
        default_factory=lambda: os.urandom(8).hex(),
        pattern=r"^[A-Za-z0-9_-]{8,64}$",
        description="Unique, such as a UUID. A message that is sent again with its id is answered only once.",
    )

    async def submit(self, runtime: Runtime, chat_id: str, surface: str, **options: Any) -> Ticket:
        attachments = [Uploads(runtime.app).locate(each, on_a_node=bool(runtime.cluster)) for each in self.attachments]
        metadata = {"surface": surface, **({"requester": self.requester} if self.requester else {})}
        options.update(actor=self.actor, mode=self.mode, attachments=attachments, message_id=self.message_id)
        return await runtime.submit(chat_id, self.text, metadata=metadata, **options)


class Posted(Sent):
    surface: Literal["http", "tui"] = pydantic.Field(
        "http", description="`tui` says that the operator typed it at the gateway's own machine."
    )
    stream: bool = pydantic.Field(False, description="Answer with server-sent events.")
    wait: bool = pydantic.Field(True, description="If false, answer 202 once the message is on disk.")
    can_ask: bool | None = pydantic.Field(
        None, description="Whether approvals wait for an answer. By default they do, except in a plain request."
    )


class Listing(Strict):
    limit: int = pydantic.Field(20, ge=1, le=1000)
    subagents: bool = pydantic.Field(False, description="Include the chats of subagents.")
    cost: bool = pydantic.Field(False, description="Add each chat's price.")


class Showing(Strict):
    last: int | None = pydantic.Field(None, ge=0, description="Only this many of the newest turns.")
    before: int | None = pydantic.Field(None, ge=1, description="Only turns with a lower number.")


class Answer(Strict):
    decision: Decision


async def status(call: Call) -> Any:
    """The gateway, its actors and its channels."""
    found = call.gateway.status()
    if await call.runtime.is_cut_off():
        found["warnings"].append("The cluster's database is down or slow, and turns wait for it. Check its server.")
    return found


async def actors(call: Call) -> Any:
    """The actors."""
    team = call.runtime.actors
    return {"main": team.main, "mention_prefix": team.mention_prefix, "actors": [a.describe() for a in team.values()]}


async def agent_kinds(call: Call) -> Any:
    """The agents that an actor or a subagent can be."""
    return call.runtime.app.agent_kinds()


async def list_chats(call: Call) -> Any:
    """The newest chats."""
    return await chats.list_chats(call.runtime.app.services, **dict(call.data))


async def new_chat(call: Call) -> Any:
    """An unused id for a chat. Any other id works too: a chat begins with its first message."""
    return json_response({"chat_id": new_chat_id()}, 201)


async def show_chat(call: Call) -> Any:
    """A chat's turns, its tokens and cost, its saved state, and what is under way in it.

    To follow it from there, subscribe on the WebSocket with `since` set to its `seq`.
    """
    chat_id, runtime = await _existing(call), call.runtime
    services = runtime.app.services
    seq, running = runtime.position_in(chat_id)
    records = await services.chat_store.read(chat_id)
    # The running turn is left out: the frames after `seq` tell all of it.
    settled = [record for record in records if running is None or record["turn_id"] != running]
    shown = chats.describe_chat(services, chat_id, settled, last=call.data.last, before=call.data.before)
    return {**shown, "state": state_in(records), "running": running, "seq": seq}


async def delete_chat(call: Call) -> Any:
    """Stop a chat's turn, and delete the chat."""
    await call.runtime.cancel(chat_id := await _existing(call))
    return await chats.delete_chat(call.runtime.app.services, chat_id)


async def _existing(call: Call) -> str:
    chat_id: str = call.request.path_params["chat_id"]
    if not (call.runtime.position_in(chat_id)[1] or await call.runtime.app.services.chat_store.read(chat_id)):
        raise Refusal(404, f"There is no chat {chat_id!r}.")
    return chat_id


async def send(call: Call) -> Any:
    """Send a message. The answer is the turn's last frame, a stream of all its frames, or a receipt."""
    data: Posted = call.data
    chat_id, runtime = call.request.path_params["chat_id"], call.runtime
    streams = data.stream or "text/event-stream" in call.request.headers.get("accept", "")
    plain = data.wait and not streams
    message_id = data.message_id
    with ExitStack() as listening:
        subscription = listening.enter_context(runtime.hub.listening(*[f"message:{message_id}"] * streams))
        # A plain request is acknowledged only by its answer, which is in the chat by then, so it needs no mail.
        can_ask = not plain if data.can_ask is None else data.can_ask
        ticket = await data.submit(runtime, chat_id, data.surface, durable=not plain, can_ask=can_ask)
        if streams:
            return event_stream(subscription.batches(), closing=listening.pop_all())
    if not data.wait:
        return json_response({"chat_id": chat_id, "message_id": message_id, "actor": ticket.message["actor"]}, 202)
    frame = await ticket.outcome
    if frame["type"] == "error":
        raise Refusal(frame["status"], frame["text"])
    return frame


async def cancel(call: Call) -> Any:
    """Stop a chat's turn, and drop its waiting messages."""
    return {"cancelled": await call.runtime.cancel(call.request.path_params["chat_id"])}


async def approvals(call: Call) -> Any:
    """The calls that wait for approval."""
    return call.runtime.approvals.pending()


async def approve(call: Call) -> Any:
    """Answer a request for approval."""
    await call.runtime.approvals.confirm(call.request.path_params["approval_id"], call.data.decision)
    return {"decision": call.data.decision}


async def upload(call: Call) -> Any:
    """Keep a file, to attach to a message. Send it as the body with `?name=`, or as the form field `file`."""
    request, uploads = call.request, Uploads(call.runtime.app)
    declared = request.headers.get("content-length")
    is_form = request.headers.get("content-type", "").startswith("multipart/")
    if int(declared or 0) > uploads.max_bytes + 4096 * is_form:
        raise uploads.too_large()
    if not is_form:
        path = await uploads.save(request.query_params.get("name", "file"), request.stream())
    elif declared is None:  # a form is read whole before its size can be checked
        raise Refusal(411, "A form needs a Content-Length.")
    else:
        async with request.form(max_files=1) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise Refusal(400, "The form needs a file in the field `file`.")
            path = await uploads.save(file.filename or "file", _chunks(file))
    return json_response({"id": path.name, "bytes": path.stat().st_size}, 201)


async def _chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(2**20):
        yield chunk


async def description(call: Call) -> Any:
    """This description."""
    prefix = call.request.scope.get("root_path")  # where another app has mounted the gateway
    return openapi(call.gateway.endpoints, call.gateway.version) | ({"servers": [{"url": prefix}]} if prefix else {})


ENDPOINTS = [
    Endpoint("GET", "/api/status", status),
    Endpoint("GET", "/api/actors", actors),
    Endpoint("GET", "/api/chats", list_chats, Listing),
    Endpoint("POST", "/api/chats", new_chat),
    Endpoint("POST", "/api/chats/{chat_id:path}/messages", send, Posted),
    Endpoint("POST", "/api/chats/{chat_id:path}/cancel", cancel),
    Endpoint("GET", "/api/chats/{chat_id:path}", show_chat, Showing),
    Endpoint("DELETE", "/api/chats/{chat_id:path}", delete_chat),
    Endpoint("GET", "/api/approvals", approvals),
    Endpoint("POST", "/api/approvals/{approval_id}", approve, Answer),
    Endpoint("POST", "/api/uploads", upload),
    Endpoint("GET", "/v1/agent-kinds", agent_kinds),
    Endpoint("GET", "/openapi.json", description),
]
