"""Show what `boscli serve-mcp` would serve, and how."""

from typing import Any

import click

from bos.cli import config_option, json_option, print_json, print_text, run_in_app
from bos.core import Services, leaves
from bos.exts.mcp_server.contract import allowed_roots
from bos.exts.mcp_server.options import options_of


async def settings_of(services: Services) -> dict[str, Any]:
    """The merged table."""
    options = options_of(services)
    is_guarded = options["http"].get("identity_header") and options["http"].get("trusted_proxies")
    guard = "proxy_guard" if is_guarded else "stdio_only"
    return {**options, "allowed_roots": allowed_roots(services), "guard": guard}


def as_text(settings: dict[str, Any]) -> str:
    return "\n".join(
        f"{'.'.join(names)}: {', '.join(value) if isinstance(value, list) else value}"
        for names, value in leaves(settings)
    )


@click.command(help=__doc__)
@config_option
@json_option
def show_mcp_server(as_json: bool) -> None:
    settings = run_in_app(lambda app: settings_of(app.services))
    if as_json:
        print_json(settings)
    else:
        print_text(as_text(settings))
