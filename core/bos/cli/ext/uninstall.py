"""`boscli ext uninstall`."""

import click

from bos.cli import completing
from bos.cli.options import json_option
from bos.cli.output import narrated


@click.command("uninstall")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completing.packages)
@json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """Remove packages from BOS's environment.

    Their dependencies stay.
    """
    from bos.cli.console import show_warnings
    from bos.cli.installers.operations import uninstall

    show_warnings()
    narrated(lambda: uninstall(names), as_json)
