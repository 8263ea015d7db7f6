"""`boscli gateway`."""

import click

from bos.cli.groups import LazyGroup
from bos.cli.options import config_option

_COMMANDS = ("start", "stop", "restart", "status", "logs")


@click.group("gateway", cls=LazyGroup, package=__name__, names=_COMMANDS)
@config_option
def command() -> None:
    """Keep the actors running, for the terminal UI, channels and HTTP clients."""
