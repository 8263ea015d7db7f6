"""What several gateway commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bos.cli.gateway.control import Started
    from bos.cli.gateway.state import State

port_option = click.option("--port", type=click.IntRange(0, 65535), help="In place of the configured port.")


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


def announce(started: "Started") -> None:
    from bos.cli.output import print_text, print_warnings
    from bos.core import Finding

    print_warnings(map(Finding, started.warnings))
    print_text(f"The gateway is {'' if started.is_new else 'already '}running {whereabouts(started.state)}.")
