"""Tells whoever queues work from the command line when nothing on this machine would run it."""

import click

from bos.cli import connect_to_gateway
from bos.core import BosError


def gateway_is_up() -> bool:
    try:
        connect_to_gateway(start=False)
    except BosError:
        return False
    return True


def note_if_no_gateway() -> None:
    if not gateway_is_up():
        click.echo("Nothing runs until a gateway does, and none is up here. Run: boscli gateway start", err=True)
