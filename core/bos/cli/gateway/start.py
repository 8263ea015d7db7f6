"""`boscli gateway start`."""

import click

from bos.cli.gateway.options import announce, port_option
from bos.cli.options import config_option, json_option


@click.command("start")
@config_option
@click.option("--foreground", is_flag=True, help="Stay attached, and log to standard error.")
@click.option("--reload", is_flag=True, help="Pick up edits to the config, extensions, agents and skills.")
@port_option
@json_option
def command(foreground: bool, reload: bool, port: int | None, as_json: bool) -> None:
    """Start the gateway, and return once it serves."""
    from bos.cli.gateway.control import Started, start_detached
    from bos.cli.gateway.state import Options, gateway_folder, settled
    from bos.cli.output import print_warnings
    from bos.cli.workspaces import current_workspace
    from bos.core import Finding

    workspace = current_workspace()
    options = Options.of(workspace, reload, port)

    def on_start(started: Started) -> None:
        # In the foreground, the warnings are in the log, on the same terminal.
        announce(started._replace(warnings=[]) if foreground else started, as_json)
        if started.state.options != options:
            print_warnings(
                [Finding("It was started with other options or in another folder. To change that, stop it.")]
            )
        if foreground and not started.is_new:
            raise click.ClickException("To run it in the foreground, first run: boscli gateway stop")

    if state := settled(gateway_folder(workspace)):
        on_start(Started(state, False, []))
    elif foreground:
        from bos.cli.gateway.serving import serve

        serve(options, on_start)
    else:
        on_start(start_detached(options))
