"""`boscli chats search`."""

import click

from bos.cli import config_option, json_option, limit_option, print_json, print_table, run_in_app
from bos.cli.chats.options import subagents_option


@click.command("search")
@click.argument("text")
@limit_option
@subagents_option
@config_option
@json_option
def command(text: str, limit: int, subagents: bool, as_json: bool) -> None:
    """Find the messages that hold TEXT, in any letter case."""
    from bos.sdk.chats import search_chats

    hits = run_in_app(lambda app: search_chats(app.services, text, limit=limit, subagents=subagents))
    if as_json:
        print_json(hits)
    elif not hits:
        click.echo("No matches.", err=True)
    else:
        rows = ((hit["chat_id"], hit["turn"], hit["role"], hit["excerpt"]) for hit in hits)
        print_table(rows, header=("CHAT", "TURN", "ROLE", "TEXT"))
        if len(hits) == limit:
            click.echo(f"These are the first {limit}. For all, add --limit 0.", err=True)
