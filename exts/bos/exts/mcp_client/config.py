"""The shape of `[mcp.<id>]` and `[options.mcp_client]`."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from typing_extensions import TypedDict

from bos.core import About

SECTION = "mcp"
OPTIONS = "options.mcp_client"

_OAUTH_KEYS = ("auth_client_id", "auth_client_secret", "auth_client_metadata_url")
_KEYS = {"stdio": ("command", "args", "env"), "http": ("url", "headers", "auth", *_OAUTH_KEYS)}
EXPANDED = ("env", "url", "headers", *_OAUTH_KEYS)


class Table(TypedDict, total=False):
    type: Annotated[Literal["stdio", "http"], About("How to reach it.", default="stdio")]
    command: Annotated[str, About("The program of a stdio server.")]
    args: Annotated[list[str], About("Its arguments.")]
    env: Annotated[dict[str, str], About("Its environment, beside basics such as PATH.")]
    url: Annotated[str, About("The address of an HTTP server.")]
    headers: Annotated[dict[str, str], About("Sent with each request.")]
    auth: Annotated[Literal["github_cli", "oauth"], About("How to get a token.")]
    auth_client_id: Annotated[str, About("An OAuth client that is already registered.")]
    auth_client_secret: Annotated[str, About("That client's secret.")]
    auth_client_metadata_url: Annotated[str, About("A client metadata document, in place of registering.")]
    startup_timeout: Annotated[float, About("Seconds that connecting may take.", default=30)]


class Tls(TypedDict, total=False):
    ca_bundle_path: Annotated[str, About("A PEM file of more certificate authorities to trust.")]


class Options(TypedDict, total=False):
    tls: Tls


def section_types() -> dict[str, Any]:
    from pydantic import AfterValidator, WrapValidator

    def as_written(table: Table, check_types: Callable[[Table], Table]) -> Table:
        # pydantic would reorder the keys, and only a table that it leaves alone is spared the check at the next start.
        check_table(check_types(table))
        return table

    servers = dict[Annotated[str, AfterValidator(check_id)], Annotated[Table, WrapValidator(as_written)]]
    return {SECTION: servers, OPTIONS: Options}


def check_id(name: str) -> str:
    """Two underscores in a row are kept for separating it from a tool's name."""
    if len(name) > 32 or not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
        raise ValueError('a server\'s id has up to 32 letters, digits, "-" and single inner "_". Rename it.')
    return name


def check_table(table: Mapping[str, Any]) -> None:
    """Raises `ValueError` for keys that do not go together."""
    kind = table.get("type", "stdio")
    if not table.get(_KEYS[kind][0]):
        raise ValueError('needs `command`, or type = "http" and `url`. Add them.')
    for key in table:
        if key not in ("type", "startup_timeout", *_KEYS[kind]):
            raise ValueError(f"`{key}` does not apply to a server of type {kind}. Remove it.")
        if key in _OAUTH_KEYS and table.get("auth") != "oauth":
            raise ValueError(f'`{key}` needs auth = "oauth". Add that, or remove it.')
    if "auth_client_secret" in table and "auth_client_id" not in table:
        raise ValueError("`auth_client_secret` needs `auth_client_id`. Add it.")
    if "auth_client_metadata_url" in table and "auth_client_id" in table:
        raise ValueError("has both `auth_client_id` and `auth_client_metadata_url`. Remove one.")
    if not 0 < table.get("startup_timeout", 1) <= 3600:
        raise ValueError("`startup_timeout` should be above 0 and at most 3600 seconds. Correct it.")
    if "$" not in table.get("url", "$"):
        check_url(table["url"])


def check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("`url` should be http:// or https:// and a host. Correct it.")
