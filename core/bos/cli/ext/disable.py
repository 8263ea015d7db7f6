"""`boscli ext disable`."""

import click

from bos.cli import completing
from bos.cli.options import config_option, json_option
from bos.cli.output import narrated


@click.command("disable")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completing.switchable)
@config_option
@click.option("--global", "for_user", is_flag=True, help="In every workspace. Outside one, this is the default.")
@json_option
def command(names: tuple[str, ...], for_user: bool, as_json: bool) -> None:
    """Stop using a package, a file or an extension.

    NAME is a package, a file's name, an extension's name, or PACKAGE:EXTENSION.
    """
    from bos.cli.ext.switches import disable

    narrated(lambda: disable(names, for_user), as_json)
