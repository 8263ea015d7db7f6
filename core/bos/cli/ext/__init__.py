"""`boscli ext`."""

import click

from bos.cli.groups import LazyGroup
from bos.cli.options import config_option

_COMMANDS = ("list", "show", "new", "enable", "disable", "install", "uninstall")


@click.group("ext", cls=LazyGroup, package=__name__, names=_COMMANDS)
@config_option
def command() -> None:
    """List, write, switch and install extensions."""
