"""`boscli init`: its options."""

from typing import Any

import click

from bos.cli.options import json_option
from bos.cli.output import narrated


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False), default=".")
@click.option(
    "--archetype",
    type=click.Choice(["workspace", "package"]),
    help="An agent to run here (the default), or extensions that others install.",
)
@click.option("--name", metavar="TEXT", help="The project's name. By default, the folder's.")
@click.option("--purpose", metavar="TEXT", help="What the agent is for. It goes into the system prompt.")
@click.option(
    "-m", "--model", metavar="PROVIDER/MODEL", help="By default BOS_MODEL, one that you have a key for, or a local one."
)
@click.option("--no-probe", is_flag=True, help="Do not test the model with one short request.")
@click.option("--minimal", is_flag=True, help="Write a config with every key commented out, and no examples.")
@click.option("-y", "--yes", is_flag=True, help="Ask nothing, as when there is no terminal.")
@json_option
def command(folder: str, minimal: bool, yes: bool, no_probe: bool, as_json: bool, **given: Any) -> None:
    """Start a project in FOLDER, and trust it.

    On a terminal it asks for what the options leave open. It overwrites nothing.
    """
    from bos.cli.scaffold.initialising import initialise, initialise_minimal

    if not minimal:
        narrated(lambda: initialise(folder, given, yes=yes, probe=not no_probe), as_json)
    elif unused := [f"--{option}" for option, value in given.items() if value is not None]:
        raise click.UsageError(f"--minimal sets nothing, so it has no use for {' or '.join(unused)}. Leave one out.")
    else:
        narrated(lambda: initialise_minimal(folder), as_json)
