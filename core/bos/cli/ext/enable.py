"""`boscli ext enable`."""

import click

from bos.cli import completing
from bos.cli.options import config_option, json_option
from bos.cli.output import narrated


@click.command("enable")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=completing.switchable)
@config_option
@click.option("--global", "for_user", is_flag=True, help="Leave the workspace's own list as it is.")
@json_option
def command(names: tuple[str, ...], for_user: bool, as_json: bool) -> None:
    """Undo `disable`."""
    from bos.cli.ext.switches import enable

    narrated(lambda: enable(names, for_user), as_json)
