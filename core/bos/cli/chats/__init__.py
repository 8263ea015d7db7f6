"""`boscli chats`."""

import click

from bos.cli.groups import LazyGroup
from bos.cli.options import config_option

_COMMANDS = ("list", "show", "search", "fork", "compact", "export", "delete", "undo", "migrate")


@click.group("chats", cls=LazyGroup, package=__name__, names=_COMMANDS)
@config_option
def command() -> None:
    """List, read, copy, compact and delete chats, and undo their changes to files."""
