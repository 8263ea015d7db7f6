"""`boscli gateway logs`."""

import click

from bos.cli.gateway.options import current_bos_dir
from bos.cli.options import config_option
from bos.cli.output import printable


@click.command("logs")
@config_option
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0),
    metavar="N",
    default=100,
    show_default=True,
    help="How many of the last lines.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing what is added.")
def command(lines: int, follow: bool) -> None:
    """Print the output of the gateway's process."""
    from bos.cli.gateway.log_file import read_log

    for text in read_log(current_bos_dir(), lines, follow):
        click.echo(printable(text), nl=False)
