"""`boscli gateway stop`."""

import click

from bos.cli.gateway.options import current_bos_dir
from bos.cli.options import config_option, json_option
from bos.cli.output import print_json


@click.command("stop")
@config_option
@click.option("--force", is_flag=True, help="Kill it now. Accepted messages are answered after the next start.")
@json_option
def command(force: bool, as_json: bool) -> None:
    """Let the gateway finish what it has accepted, and stop it."""
    from bos.cli.gateway.control import stop

    state = stop(current_bos_dir(), force=force)
    if as_json:
        print_json({"running": False, "stopped_pid": state and state.pid})
    else:
        click.echo(f"Stopped the gateway (pid {state.pid})." if state else "No gateway is running.")
