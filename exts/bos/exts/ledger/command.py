"""List turns, with their tokens, cost and outcome."""

from datetime import datetime
from typing import Any, get_args

import click

from bos.cli import config_option, json_option, limit_option, print_json, print_table, print_warnings, run_in_app
from bos.core import Finding, did_you_mean
from bos.exts.ledger.listing import Status, list_runs, values_in_runs
from bos.sdk import BosApp

_HEADER = ("STARTED", "STATUS", "SURFACE", "AGENT", "MODEL", "IN", "OUT", "COST", "TIME", "CHAT")
_NAMES = {"session_id": "chat", "family_session_id": "top-level chat", "agent": "agent", "surface": "surface"}


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date such as 2027-01-31 or 2027-01-31T09:00.") from None


@click.command(help=__doc__)
@config_option
@click.option("--chat", "session_id", metavar="ID", help="Only this chat.")
@click.option("--family", "family_session_id", metavar="ID", help="Only this chat and its subagents' chats.")
@click.option("-a", "--agent", metavar="NAME", help="Only this agent or actor.")
@click.option("--surface", metavar="NAME", help="Only turns from here, such as cli, sdk, http or openai.")
@click.option("--status", type=click.Choice(get_args(Status)), help="Only turns that are in this state.")
@click.option("--since", type=_time, metavar="DATE", help="Only turns from this ISO date or time on.")
@limit_option
@json_option
def runs(as_json: bool, **filters: Any) -> None:
    async def listed(app: BosApp) -> dict[str, Any]:
        found = await list_runs(app.services, **filters)
        if not found["total"] and (named := [key for key in _NAMES if filters[key]]):
            _note_unknown_names(filters, await values_in_runs(app.services, named))
        return found

    listing = run_in_app(listed, despite_mistakes=True)
    if as_json:
        print_json(listing)
    elif rows := listing["runs"]:
        print_table(map(_cells, rows), _HEADER)
        if listing["total"] > len(rows):
            click.echo(f"These are the first {len(rows):,} of {listing['total']:,}. For all, add --limit 0.", err=True)
    else:
        click.echo("No runs found.", err=True)


def _note_unknown_names(filters: dict[str, Any], values: dict[str, set[str]]) -> None:
    for key, known in values.items():
        if (given := filters[key]) not in known:
            noun = _NAMES[key]
            hint = did_you_mean(given, known, list_choices="chat" not in noun)
            print_warnings([Finding(f"No run has the {noun} {given!r}.{hint}")])


def _cells(row: dict[str, Any]) -> list[str]:
    cost, seconds = row["cost"], row["duration_seconds"]
    return [
        f"{datetime.fromisoformat(row['started_at']).astimezone():%m-%d %H:%M:%S}",
        *(row[key] for key in ("status", "surface", "agent", "model")),
        *(f"{row['usage'].get(key, 0):,}" for key in ("prompt_tokens", "completion_tokens")),
        "-" if cost is None else f"${cost:.4f}",
        "-" if seconds is None else f"{seconds:.1f}s",
        row["session_id"] + " (deleted)" * row["session_deleted"],
    ]
