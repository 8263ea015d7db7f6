"""`[options.mcp_server]`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from bos.core import About, Services, hookimpl

SECTION = "options.mcp_server"


_DEFAULTS: "Options" = {
    "enabled": True,
    "transport": "stdio",
    "bind": "127.0.0.1:8765",
    "allowed_roots": ["."],
    "exposed_tools": ["view", "glob", "grep", "ls"],
    "http": {},
}


class Http(TypedDict, total=False):
    identity_header: Annotated[str, About("The header in which the proxy names the user.")]
    trusted_proxies: Annotated[list[str], About("The addresses or networks that may connect.")]
    allowed_hosts: Annotated[list[str], About("Names that clients may call the server by.")]
    allowed_origins: Annotated[list[str], About("Origins whose pages may call it.")]


class Options(TypedDict, total=False):
    enabled: Annotated[bool, About("Whether `boscli serve-mcp` may start.", default=_DEFAULTS["enabled"])]
    transport: Annotated[Literal["stdio", "http"], About("How clients connect.", default=_DEFAULTS["transport"])]
    bind: Annotated[str, About("Where the HTTP transport listens.", default=_DEFAULTS["bind"])]
    allowed_roots: Annotated[
        list[str], About("The folders that the file tools can read.", default=_DEFAULTS["allowed_roots"])
    ]
    exposed_tools: Annotated[list[str], About("The tools that clients get.", default=_DEFAULTS["exposed_tools"])]
    http: Http


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {SECTION: Options}


def options_of(services: Services) -> Options:
    configured: Options = services.sections.get(SECTION, {})
    return {**_DEFAULTS, **configured}
