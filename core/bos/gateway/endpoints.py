"""How a route is declared. The same declaration gives its validation and its OpenAPI description."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson
import pydantic
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from bos.core import describe_exception
from bos.core.json_schema import parse_json
from bos.core.validation import key_path
from bos.gateway.messages import Refusal, status_of
from bos.gateway.runtime import Runtime

if TYPE_CHECKING:
    from bos.gateway.asgi import Gateway

MAX_BODY_BYTES = 4 * 2**20


@dataclass(slots=True)
class Call:
    """One request. `data` is its checked body, or for GET and DELETE its query."""

    gateway: "Gateway"
    runtime: Runtime
    request: Request
    data: Any


@dataclass(frozen=True)
class Endpoint:
    """`handler` returns JSON or a Starlette `Response`, and raises `Refusal`. Its docstring describes it."""

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Any]]
    model: type[pydantic.BaseModel] | None = None
    max_body_bytes: int = MAX_BODY_BYTES

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    async def respond(self, gateway: "Gateway", runtime: Runtime, request: Request) -> Response:
        try:
            result = await self.handler(Call(gateway, runtime, request, await self._data(request)))
            return result if isinstance(result, Response) else json_response(result)
        except Exception as error:  # noqa: BLE001 - an extension's route too
            message = runtime.app.services.secrets.redact(describe_exception(error))
            return error_response(
                Refusal(status_of(error), message, error.headers if isinstance(error, Refusal) else {})
            )

    async def _data(self, request: Request) -> Any:
        if self.model is None:
            return None
        if not self.has_body:
            return checked(self.model, dict(request.query_params), strict=False)
        too_large = Refusal(413, f"The body is over the limit of {self.max_body_bytes:,} bytes.")
        if int(request.headers.get("content-length", 0)) > self.max_body_bytes:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.max_body_bytes:
                raise too_large
        return checked(self.model, parsed(bytes(body) or b"{}"))


def parsed(text: str | bytes) -> Any:
    try:
        return parse_json(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except ValueError as error:
        raise Refusal(400, f"That is not valid JSON: {error}") from None


def checked(model: type[pydantic.BaseModel], value: Any, *, strict: bool = True) -> Any:
    try:
        return model.model_validate(value, strict=strict)
    except pydantic.ValidationError as error:
        problems = (f"{key_path(each['loc']) or 'the body'}: {each['msg']}" for each in error.errors()[:10])
        raise Refusal(400, f"{'; '.join(problems)}. The fields are {', '.join(model.model_fields)}.") from None


def encoded(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # a model's tool call may hold an integer of any size
        return pydantic.TypeAdapter(Any).dump_json(value)


def json_response(value: Any, status: int = 200) -> Response:
    return Response(encoded(value), status, media_type="application/json")


def error_response(refusal: Refusal) -> Response:
    response = json_response(refusal.body, refusal.status)
    response.headers.update(refusal.headers)
    return response


class _EventStream(StreamingResponse):
    closing: ExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.closing:
            await super().__call__(scope, receive, send)


def event_stream(batches: AsyncIterator[Sequence[Any]], *, closing: ExitStack) -> Response:
    """Server-sent events. A string is sent as it is, anything else as JSON, and an empty batch as a keep-alive.

    `closing` is closed when the response ends, however it ends.
    """

    async def body() -> AsyncIterator[bytes]:
        async for batch in batches:
            events = (each.encode() if isinstance(each, str) else encoded(each) for each in batch)
            yield b"".join(b"data: %b\n\n" % event for event in events) or b":\n\n"

    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    response = _EventStream(body(), media_type="text/event-stream", headers=headers)
    response.closing = closing
    return response


def openapi(endpoints: Sequence[Endpoint], version: str) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    schemas: dict[str, Any] = {}
    for endpoint in endpoints:
        summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)", endpoint.path)
        ]
        responses = {"2XX": {"description": "Done."}, "default": {"description": '{"error": {"message", "code"}}'}}
        operation = {"summary": summary, "description": description, "parameters": parameters, "responses": responses}
        if endpoint.model:
            schema = endpoint.model.model_json_schema(ref_template="#/components/schemas/{model}")
            schemas |= schema.pop("$defs", {})
            if endpoint.has_body:
                operation["requestBody"] = {"content": {"application/json": {"schema": schema}}}
            else:
                parameters += [
                    {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": field}
                    for name, field in schema["properties"].items()
                ]
        paths.setdefault(endpoint.path.replace(":path}", "}"), {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "BOS gateway", "version": version},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}],
    }
