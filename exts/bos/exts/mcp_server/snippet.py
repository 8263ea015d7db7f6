"""Print an editor's configuration for `boscli serve-mcp`."""

import os
import shutil
import sys

import click

from bos.cli import config_arguments, config_option, current_workspace, print_json

# The editor's file, the key that holds its servers, and what else an entry needs.
_EDITORS: dict[str, tuple[str, str, dict[str, str]]] = {
    "zed": (".zed/settings.json", "context_servers", {}),
    "vscode": (".vscode/mcp.json", "servers", {"type": "stdio"}),
    "cursor": (".cursor/mcp.json", "mcpServers", {}),
}


@click.command(help=__doc__)
@click.argument("editor", type=click.Choice(list(_EDITORS)))
@config_option
def snippet(editor: str) -> None:
    if chosen := config_arguments():
        current_workspace()  # a mistake shows here, and not in the editor's log
    file, key, extra = _EDITORS[editor]
    # Absolute paths: an editor has neither this shell's PATH nor, always, the project as its folder.
    program = shutil.which("boscli", path=os.path.dirname(sys.executable)) or os.path.abspath(sys.argv[0])
    arguments = ["serve-mcp", "--directory", os.getcwd(), *chosen]
    print_json({key: {"bos": {**extra, "command": program, "args": arguments}}})
    click.echo(f"Add this to {file}.", err=True)
