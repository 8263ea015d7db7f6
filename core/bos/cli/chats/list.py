"""`boscli chats list`."""

from datetime import datetime
from typing import Any

import click

from bos.cli import config_option, json_option, limit_option, print_list, run_in_app
from bos.cli.chats.options import subagents_option
from bos.cli.output import shortened, spent


@click.command("list")
@limit_option
@subagents_option
@click.option("--cost", is_flag=True, help="Add each chat's price.")
@config_option
@json_option
def command(limit: int, subagents: bool, cost: bool, as_json: bool) -> None:
    """List the chats, newest first."""
    from bos.sdk.chats import list_chats

    rows = run_in_app(lambda app: list_chats(app.services, limit=limit, subagents=subagents, cost=cost))
    header, empty = ("CHAT", "UPDATED", "TURNS", "SPENT", "FIRST PROMPT"), "No chats found. Start one with: boscli ask"
    print_list(rows, _cells, header, as_json=as_json, empty=empty, limit=limit)


def _cells(row: dict[str, Any]) -> list[object]:
    updated = f"{datetime.fromisoformat(row['updated_at']).astimezone():%Y-%m-%d %H:%M}"
    return [row["chat_id"], updated, row["turns"], spent(row["usage"], row.get("cost")), shortened(row["title"], 50)]
