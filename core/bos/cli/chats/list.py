"""`boscli chats list`."""

from datetime import datetime

import click

from bos.cli import config_option, json_option, limit_option, print_json, print_table, run_in_app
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
    if as_json:
        print_json(rows)
    elif not rows:
        click.echo('There are no chats. Start one with: boscli ask "..."', err=True)
    else:
        print_table(
            (
                (
                    row["chat_id"],
                    f"{datetime.fromisoformat(row['updated_at']).astimezone():%Y-%m-%d %H:%M}",
                    row["turns"],
                    spent(row["usage"], row.get("cost")),
                    shortened(row["title"], 50),
                )
                for row in rows
            ),
            header=("CHAT", "UPDATED", "TURNS", "SPENT", "FIRST PROMPT"),
        )
        if len(rows) == limit:
            click.echo(f"These are the newest {limit}. For all, add --limit 0.", err=True)
