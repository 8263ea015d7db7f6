"""`boscli chats search`."""

from operator import itemgetter

import click

from bos.cli import config_option, json_option, limit_option, print_list, run_in_app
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
    cells, header = itemgetter("chat_id", "turn", "role", "excerpt"), ("CHAT", "TURN", "ROLE", "TEXT")
    print_list(hits, cells, header, as_json=as_json, empty="No matches found.", limit=limit)
