"""`boscli ext install`."""

import click

from bos.cli import completing
from bos.cli.options import json_option
from bos.cli.output import narrated


@click.command("install")
@click.argument("specs", metavar="SPEC...", nargs=-1, shell_complete=completing.files)
@click.option(
    "-e",
    "--editable",
    metavar="PATH",
    shell_complete=completing.files,
    multiple=True,
    help="Link to a project folder, so that edits apply.",
)
@click.option("-U", "--upgrade", is_flag=True, help="Take the newest version of each package named.")
@json_option
def command(specs: tuple[str, ...], editable: tuple[str, ...], upgrade: bool, as_json: bool) -> None:
    """Install packages into BOS's environment.

    A SPEC is a requirement, a path, a URL, or an extra of BOS such as "bos-framework[local]".
    """
    if not (specs or editable):
        raise click.UsageError("Name a package, or give -e a folder.")
    from bos.cli.console import show_warnings
    from bos.cli.installers.operations import install

    show_warnings()
    narrated(lambda: install(specs, editable, upgrade), as_json)
