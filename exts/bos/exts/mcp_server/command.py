"""Serve tools to an editor or another agent, over MCP."""

import os
from typing import TextIO

import click

from bos.cli import config_option, reserved_stdout, run_in_app
from bos.exts.mcp_server.serving import serve


@click.command("serve-mcp", help=__doc__)
@config_option
@click.option("--transport", type=click.Choice(["stdio", "http"]), help="By default, the configured one, or stdio.")
@click.option("--bind", metavar="HOST:PORT", help="Serve HTTP here. Port 0 takes a free one.")
@click.option("--directory", type=click.Path(exists=True, file_okay=False), help="Start in this folder.")
def serve_mcp(transport: str | None, bind: str | None, directory: str | None) -> None:
    if bind and transport == "stdio":
        raise click.UsageError("--bind is for HTTP. Leave it out, or give --transport http.")
    if directory:
        os.chdir(directory)
    # Before any extension loads, and until the process ends: one may print or read at import, or at exit.
    stdin = _take_stdin()
    try:
        with reserved_stdout() as stdout:
            run_in_app(lambda app: serve(app.services, transport, bind, stdin, stdout))
    finally:
        os.dup2(2, 1)


def _take_stdin() -> TextIO:
    """It is never closed: a thread may be waiting on it to the end."""
    own = os.dup(0)
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    return open(own, encoding="utf-8", errors="replace", closefd=False)
