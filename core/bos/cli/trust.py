"""`boscli trust`."""

from pathlib import Path

import click

from bos.cli.options import json_option
from bos.cli.output import print_json


@click.command("trust")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
@click.option("--list", "list_all", is_flag=True, help="Print the trusted folders.")
@json_option
def command(folder: Path, revoke: bool, list_all: bool, as_json: bool) -> None:
    """Let a workspace's config and extensions run.

    The workspace is the nearest folder, at or above FOLDER, that has .bos/config.toml; or else the outermost
    one of the repository that has a bos.toml.
    """
    from bos.cli.workspaces import why_no_workspace
    from bos.config import trust as trusted
    from bos.config.locating import find_workspace
    from bos.core import ConfigError, printable

    if list_all and as_json:
        print_json(list(trusted.trusted_folders()))
        return
    if list_all:
        for each in trusted.trusted_folders():
            click.echo(printable(str(each)))
        return
    if revoke and folder.resolve() in trusted.trusted_folders():  # it may no longer exist
        roots = [folder.resolve()]
    elif folder.exists() and (found := find_workspace(folder)):
        roots = found.folders_to_trust[-1:] if revoke else found.folders_to_trust
    else:
        raise ConfigError(why_no_workspace(folder.resolve()))
    for root in roots:
        (trusted.revoke if revoke else trusted.trust)(root)
        if not as_json:
            click.echo(printable(f"{'No longer trusting' if revoke else 'Trusting'} {root}"))
    if as_json:
        print_json({"revoked" if revoke else "trusted": roots})
