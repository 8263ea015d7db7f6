"""Show the log: warnings, failed turns, and what the gateway reports."""

import json
import logging
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, print_text, run_in_app
from bos.core import Journal
from bos.exts.logs.contract import journal_of, unread_entries

if TYPE_CHECKING:
    from bos.sdk import BosApp

_POLL_SECONDS = 0.25


@click.command(help=__doc__)
@config_option
@click.option("-f", "--follow", is_flag=True, help="Keep showing new entries.")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**9),
    metavar="N",
    default=100,
    show_default=True,
    help="How many entries.",
)
@click.option(
    "--level",
    type=click.Choice(["info", "warning", "error"], case_sensitive=False),
    default="info",
    help="The lowest level to show.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines. It is the default when piped.")
def logs(follow: bool, lines: int, level: str, as_json: bool) -> None:
    async def locate(app: "BosApp") -> Journal:
        return journal_of(app.services)

    journal = run_in_app(locate, despite_mistakes=True)
    show = _print_line if as_json or not sys.stdout.isatty() else _print_readably
    for entry in (newest := deque(_unread(journal, level), lines)):
        show(entry)
    if lines and not (newest or follow):
        click.echo("No entries found.", err=True)
    while follow:
        time.sleep(_POLL_SECONDS)
        for entry in _unread(journal, level):
            show(entry)


def _unread(journal: Journal, level: str) -> Iterator[dict[str, Any]]:
    ranks = logging.getLevelNamesMapping()
    for entry in unread_entries(journal):
        if ranks.get(str(entry.get("level")).upper(), logging.INFO) >= ranks[level.upper()]:
            yield entry


def _print_line(entry: dict[str, Any]) -> None:
    click.echo(json.dumps(entry))


def _print_readably(entry: dict[str, Any]) -> None:
    when, level, message, traceback = (str(entry.pop(key, "")) for key in ("time", "level", "msg", "traceback"))
    fields = " ".join(f"{key}={value}" for key, value in entry.items() if key not in ("v", "pid", "logger"))
    print_text(f"{when[:19]}Z {level.upper():7} {message}  {fields}\n{traceback}".rstrip())
