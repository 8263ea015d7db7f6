"""One tool as an agent uses it: its schema, the check of a call's arguments, and the call."""

import asyncio
import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from bos.core.contexts import ToolContext
from bos.core.errors import AbortTurn, ToolError, describe_exception, did_you_mean
from bos.core.extensions.modules import Extension
from bos.core.extensions.registry import Bound, Registry, resolved
from bos.core.extensions.tools import arguments_of, context_parameters, is_plain_json, without_defaults_for
from bos.core.json_schema import compile_schema
from bos.core.threads import run_in_thread
from bos.core.validation import key_path


class Tool:
    def __init__(self, extension: Extension, registry: Registry, default_timeout: float) -> None:
        self.extension = extension
        self._registry = registry
        self._timeout = default_timeout if (own := extension.metadata.get("timeout")) is None else own
        self.parallel_safe = bool(extension.metadata.get("parallel_safe"))
        self.parameters = without_defaults_for(extension.metadata["parameters"], registry.table_of(extension))

    @property
    def schema(self) -> dict[str, Any]:
        function = {"name": self.extension.name, "description": self.extension.description}
        return {"type": "function", "function": {**function, "parameters": self.parameters}}

    async def load(self) -> Bound:
        """Import it now. Raises if that fails, or if a setting that it requires is missing."""
        await self._registry.bound(self.extension)
        return self._bound

    @cached_property
    def _bound(self) -> Bound:
        bound = self._registry.bind(self.extension)
        self._registry.require_settings(self.extension, [*self.parameters["properties"], *self._context_names])
        return bound

    @cached_property
    def _context_names(self) -> list[str]:
        return context_parameters(*self._registry.bind(self.extension)[:2])

    @cached_property
    def _check(self) -> Callable[[Any], str]:
        return compile_schema(self.parameters)

    @cached_property
    def _converters(self) -> dict[str, Any]:
        """Adapters for the hints that JSON alone does not satisfy, such as models, enums and paths."""
        declaration, signature, _ = self._bound
        hints = {} if declaration.options.get("parameters") is not None else arguments_of(declaration, signature)
        rich = {name: each.annotation for name, each in hints.items() if not is_plain_json(each.annotation)}
        if not rich:
            return {}
        import pydantic

        return {name: pydantic.TypeAdapter(annotation) for name, annotation in rich.items()}

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments that the model may set, valid for the schema. Raises `ToolError` otherwise."""
        _, signature, configured = self._bound
        properties, required = self.parameters["properties"], self.parameters.get("required", ())
        open_ended = signature.takes_any and (self.parameters.get("additionalProperties") or not properties)
        accepted = {}
        for name, value in arguments.items():
            if name in properties:
                is_integer = isinstance(properties[name], dict) and properties[name].get("type") == "integer"
                accepted[name] = int(value) if is_integer and type(value) is float and value.is_integer() else value
            elif name in configured or name in signature.parameters:
                continue  # the operator's to set
            elif open_ended:
                accepted[name] = value
            else:
                raise ToolError(f"there is no argument {name!r}.{did_you_mean(name, properties)}")
        if self._check(accepted):
            # Models often send null for "not given".
            accepted = {name: value for name, value in accepted.items() if value is not None or name in required}
            if problem := self._check(accepted):
                raise ToolError(f"the arguments do not fit the tool's schema: {problem}")
        return accepted

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> str:
        """Run it with checked arguments. Any failure of the tool's own is a `ToolError`."""
        declaration, signature, configured = self._bound
        kwargs = {**configured, **self._converted(arguments), **dict.fromkeys(self._context_names, context)}
        if self.extension.metadata.get("requires_approval"):
            await context.require_approval(f"{self.extension.name} is a tool that asks first")
        function = declaration.target
        try:
            async with asyncio.timeout(self._timeout or None) as limit:
                context.timer = limit
                called = function(**kwargs) if signature.is_async else await run_in_thread(function, **kwargs)
                result = await resolved(called)
            return self._serialised(result)
        except (AbortTurn, ToolError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            if limit.expired():
                raise ToolError(f"it timed out after {self._timeout:g} s, and may have partly run.") from None
            raise ToolError(describe_exception(error)) from error
        finally:
            context.withdraw_questions()

    def _converted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        converted = dict(arguments)
        for name in self._converters.keys() & arguments.keys():
            import pydantic

            try:
                converted[name] = self._converters[name].validate_python(arguments[name])
            except pydantic.ValidationError as error:
                problems = "; ".join(f"{key_path((name, *each['loc']))}: {each['msg']}" for each in error.errors())
                raise ToolError(f"the arguments are not valid: {problems}") from None
        return converted

    def _serialised(self, result: object) -> str:
        serializer = self.extension.metadata.get("result_serializer", "auto")
        if serializer == "str" or (serializer == "auto" and isinstance(result, str)):
            return str(result)
        is_json = isinstance(result, dict | list | tuple | int | float | None)
        if serializer == "json" or is_json or hasattr(result, "model_dump") or hasattr(result, "__dataclass_fields__"):
            return json.dumps(result, ensure_ascii=False, default=_jsonable)
        return str(result)


def _jsonable(value: object) -> Any:
    import pydantic_core

    return pydantic_core.to_jsonable_python(value, serialize_unknown=True)
