"""The shapes of `[providers.<id>]` and `[models.<alias>]`. Only a config that is new needs them."""

import re
from collections.abc import Callable
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, WrapValidator
from typing_extensions import TypedDict

from bos.exts.providers._endpoint import parse_address
from bos.exts.providers.profiles import COMPATIBLE, ID


class Model(TypedDict):
    id: Annotated[str, Field(min_length=1, description="The model's name on the server.")]
    name: NotRequired[Annotated[str, Field(description="What `boscli models list` calls it.")]]
    context_window: NotRequired[
        Annotated[int, Field(ge=256, description="Tokens of prompt and answer together. Chats are kept within it.")]
    ]
    max_output_tokens: NotRequired[Annotated[int, Field(ge=1, description="The longest reply of this model.")]]


class Provider(TypedDict, total=False):
    type: Annotated[
        str,
        Field(
            description="`openai-compat`, or an installed provider such as `openai` or `anthropic`. The default is the "
            "provider that has the same name, or else `openai-compat`."
        ),
    ]
    base_url: Annotated[str, Field(description="The server's address. `$VAR` and `$(command)` expand.")]
    api_key: Annotated[str, Field(description="The key for this provider alone. `$VAR` and `$(command)` expand.")]
    extra_headers: Annotated[dict[str, str], Field(description="Added to each request. The values expand.")]
    extra_body: Annotated[dict[str, Any], Field(description="Merged into each request.")]
    temperature: Annotated[float, Field(description="Sent only if set.")]
    max_output_tokens: Annotated[int, Field(ge=1, description="The longest reply, unless the model has its own.")]
    send_reasoning: Annotated[bool, Field(description="False for a Chat Completions server that refuses reasoning.")]
    models: Annotated[list[Model], Field(description="What is known of its models. Others can be used too.")]


class Alias(TypedDict):
    provider: Annotated[str, Field(min_length=1, description="The id of a `[providers]` table, or any prefix.")]
    model: Annotated[str, Field(min_length=1, description="The model's name on that provider.")]


def _check_name(name: str) -> str:
    if not re.fullmatch(ID, name):
        raise ValueError('a name has up to 64 letters, digits, "-" and "_". Rename it.')
    return name


def _check_provider(table: Provider) -> Provider:
    if table.get("type") == COMPATIBLE and "base_url" not in table:
        raise ValueError(f"the type {COMPATIBLE} needs `base_url`. Add it.")
    if "$" not in table.get("base_url", "$") and not parse_address(table["base_url"]):
        raise ValueError("`base_url` should be http:// or https:// and a host. Correct it.")
    seen = set()
    for row in table.get("models", ()):
        if row["id"] in seen:
            raise ValueError(f"lists the model {row['id']!r} twice. Remove one.")
        seen.add(row["id"])
        if row.get("max_output_tokens", 0) >= row.get("context_window", float("inf")):
            raise ValueError(f"max_output_tokens of {row['id']!r} leaves no room in its context_window. Lower it.")
    return table


def _as_written(tables: Any, check: Callable[[Any], Any]) -> Any:
    # pydantic would reorder the keys, and only a table that it leaves alone is spared the check at the next start.
    check(tables)
    return tables


_Name = Annotated[str, AfterValidator(_check_name)]
SECTIONS = {
    "providers": Annotated[
        dict[_Name, Annotated[Provider, AfterValidator(_check_provider)]],
        Field(description="Model servers, each used as `<id>/<model>`."),
        WrapValidator(_as_written),
    ],
    "models": Annotated[
        dict[_Name, Alias],
        Field(description="Short names that work wherever a model string does."),
        WrapValidator(_as_written),
    ],
}
