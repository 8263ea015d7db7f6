"""Show the settings of flow awareness, and how much it added to recent turns."""

import click

from bos.cli import config_option, json_option, print_json, print_text, run_in_app
from bos.exts.flow.status import status_as_text, status_of


@click.command(help=__doc__)
@config_option
@json_option
def show_flow_awareness(as_json: bool) -> None:
    status = run_in_app(lambda app: status_of(app.services))
    if as_json:
        print_json(status)
    else:
        print_text(status_as_text(status))
