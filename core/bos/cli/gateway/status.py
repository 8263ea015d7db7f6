"""`boscli gateway status`."""

from typing import Any

import click

from bos.cli.gateway.options import current_bos_dir, whereabouts, whereabouts_json
from bos.cli.options import config_option, json_option
from bos.cli.output import heading, print_json, print_table, print_text, print_warnings

_COLUMNS = {
    "actors": ("name", "agent", "state", "restarts", "error"),
    "channels": ("channel_id", "type", "target_actor", "state", "restarts", "error"),
}


@click.command("status")
@config_option
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show the gateway, its actors and its channels. Exits with 1 if none is running."""
    from bos.cli.gateway.client import ask_status
    from bos.cli.gateway.state import NotRunning, running
    from bos.core import BosError

    if not (state := running(bos_dir := current_bos_dir())):
        if as_json:
            print_json({"running": False, "state": "stopped"})
        else:
            print_text(str(NotRunning(bos_dir)))
        context.exit(1)
    try:
        status = ask_status(bos_dir, state).status
    except BosError as error:
        status = {"state": "running", "warnings": [str(error)]}
    if as_json:
        print_json(whereabouts_json(state) | status)
    else:
        print_text(f"The gateway is {status['state']} {whereabouts(state)}.")
        _print_details(status)


def _print_details(status: dict[str, Any]) -> None:
    from bos.core import Finding

    if turns := status.get("turns"):
        print_text(f"Config: {status['config']}\nTurns: {turns['running']} running, {turns['waiting']} waiting")
        if "running_here" in turns:
            print_text(f"Those are the cluster's. This node runs {turns['running_here']}.")
    for part, columns in _COLUMNS.items():
        if status.get(part):
            heading(part.title())
            rows = (["" if each[column] is None else each[column] for column in columns] for each in status[part])
            print_table(rows, [column.replace("_", " ").upper() for column in columns])
    if status.get("reload_error"):
        heading("The last reload failed, so the earlier configuration is serving")
        print_text(status["reload_error"])
    print_warnings(map(Finding, status["warnings"]))
