"""Show the recent calls of the file tools."""

import click

from bos.cli import config_option, json_option, print_json, print_text, run_in_app
from bos.exts.logs.contract import recent_as_text
from bos.exts.tools.events import FILE_TOOL_EVENTS


@click.command(help=__doc__)
@config_option
@json_option
def show_file_tools(as_json: bool) -> None:
    recent = run_in_app(lambda app: FILE_TOOL_EVENTS.recent(app.services))
    if as_json:
        print_json(recent)
    else:
        print_text(recent_as_text(recent))
