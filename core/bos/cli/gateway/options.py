"""What several gateway commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bos.cli.gateway.control import Started
    from bos.cli.gateway.state import State

port_option = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="PORT", help="In place of the configured port."
)


def current_bos_dir() -> Path:
    """Found even if the config was broken, or its trust revoked, since the gateway started."""
    from bos.cli.gateway.state import gateway_folder
    from bos.cli.workspaces import current_recipe, current_workspace
    from bos.config.workspace import default_bos_dir
    from bos.core import ConfigError

    try:
        return gateway_folder(current_workspace(may_ask=False))
    except ConfigError:
        if folder := default_bos_dir(current_recipe()):
            return folder
        raise


def whereabouts(state: "State") -> str:
    return f"at {state.url} (pid {state.pid}), working in {state.workspace_dir}"


def whereabouts_json(state: "State") -> dict[str, Any]:
    place = {name: getattr(state, name) for name in ("pid", "host", "port", "url", "workspace_dir")}
    return {"running": True, **place, "reload": state.options.reload}


def announce(started: "Started", as_json: bool) -> None:
    from bos.cli.output import print_json, print_text, print_warnings
    from bos.core import Finding

    print_warnings(map(Finding, started.warnings))
    if as_json:
        print_json(whereabouts_json(started.state))
    else:
        print_text(f"The gateway is {'' if started.is_new else 'already '}running {whereabouts(started.state)}.")
