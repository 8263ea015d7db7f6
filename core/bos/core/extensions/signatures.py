"""What a function's signature says about how to call it."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class _SettingMark:
    pass


Setting: TypeAlias = Annotated[T, _SettingMark]
"""`Setting[str]` marks a tool's parameter that only `[exts]` sets. The model does not see it."""


class Parameter(NamedTuple):
    annotation: Any
    """A string, if it names something that does not exist at run time."""
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def is_setting(self) -> bool:
        return _mentions(self.annotation, _SettingMark)


class Signature(NamedTuple):
    parameters: dict[str, Parameter]
    takes_any: bool
    field_defaults: dict[str, Any]
    is_async: bool

    def accepts(self, name: str) -> bool:
        return self.takes_any or name in self.parameters


def signature_of(target: Callable[..., Any]) -> Signature:
    """Keyword parameters with their resolved types. `**kwargs: Unpack[SomeTypedDict]` counts as its keys."""
    function = target.func if isinstance(target, functools.partial) else target
    function = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    module = sys.modules.get(getattr(target, "__module__", ""))
    names = {**(vars(module) if module else {}), **getattr(function, "__globals__", {})}
    parameters: dict[str, Parameter] = {}
    field_defaults: dict[str, Any] = {}
    takes_any = False
    for name, parameter in inspect.signature(target).parameters.items():
        annotation = _resolve(parameter.annotation, names)
        if parameter.kind is parameter.VAR_KEYWORD:
            if getattr(typing.get_origin(annotation), "_name", "") == "Unpack":
                (table,) = typing.get_args(annotation)
                for key, hint in typing.get_type_hints(table, include_extras=True).items():
                    hint = typing.get_args(hint)[0] if typing.get_origin(hint) is typing.NotRequired else hint
                    parameters[key] = Parameter(hint, None)
            else:
                takes_any = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            default = parameter.default
            if (
                type(default).__name__ == "FieldInfo"
            ):  # `x: int = pydantic.Field(...)`, which Python would pass as it is
                annotation = Annotated[annotation, default]
                default = parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
                if default is not parameter.empty:
                    field_defaults[name] = default
            parameters[name] = Parameter(annotation, default)
    is_async = inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target)
    return Signature(parameters, takes_any, field_defaults, is_async)


def _resolve(annotation: Any, names: dict[str, Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any

    # One at a time, so that a name imported only for type checkers does not hide the other hints.
    def holder() -> None: ...

    holder.__annotations__ = {"hint": annotation}
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except (NameError, AttributeError, TypeError):
        return str(annotation)


def _mentions(annotation: Any, marker: type) -> bool:
    return annotation is marker or any(_mentions(argument, marker) for argument in typing.get_args(annotation))
