"""`boscli gateway restart`."""

import os

import click

from bos.cli.gateway.options import announce, port_option
from bos.cli.options import config_option, json_option


@click.command("restart")
@config_option
@click.option("--reload/--no-reload", default=None, help="As for `start`. By default, as it was.")
@port_option
@json_option
def command(reload: bool | None, port: int | None, as_json: bool) -> None:
    """Stop the gateway and start it with the same options, unless it could not start."""
    from bos.cli.gateway.control import start_detached, stop
    from bos.cli.gateway.serving import check_before_restart
    from bos.cli.gateway.state import Options, gateway_folder, settled
    from bos.cli.workspaces import current_workspace

    workspace = current_workspace()
    old = settled(folder := gateway_folder(workspace))
    asked = Options.of(workspace)
    kept = old.options if old and os.path.isdir(old.options.cwd) else asked
    options = kept._replace(
        source=asked.source,
        cwd=asked.cwd if asked.source is None and kept.source else kept.cwd,
        flags=[*kept.flags, *asked.flags],
        reload=kept.reload if reload is None else reload,
        port=kept.port if port is None else port,
    )
    if old:
        try:
            check_before_restart(old, options)
        except Exception:
            click.echo("The gateway was left running, since a new one could not start.", err=True)
            raise
        stop(folder)
    announce(start_detached(options), as_json)
