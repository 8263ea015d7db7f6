"""`boscli dirs`."""

import click

from bos.cli.options import config_option, json_option
from bos.cli.output import print_json, print_table, print_text

_USER_WIDE = ("config", "data", "cache")


@click.command("dirs")
@click.argument(
    "name", required=False, type=click.Choice([*_USER_WIDE, "workspace", "workspace-config", "workspace-data"])
)
@config_option
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Print every folder that BOS uses, or one alone."""
    from bos.cli.workspaces import current_workspace, untrusted_folders
    from bos.core.folders import user_folders

    folders = user_folders()
    if name not in _USER_WIDE and (name or not untrusted_folders()):
        folders |= current_workspace(or_default_preset=True).folders
    if as_json:
        print_json({name: folders[name]} if name else folders)
    elif name:
        print_text(str(folders[name]))
    else:
        print_table(folders.items())
