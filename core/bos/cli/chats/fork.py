"""`boscli chats fork`."""

import click

from bos.cli import config_option, json_option, print_json, print_text, run_in_app


@click.command("fork")
@click.argument("chat")
@click.argument("new_id", required=False)
@click.option(
    "--turn", type=click.IntRange(min=1), metavar="N", help="The last turn to copy, as `chats show` numbers them."
)
@config_option
@json_option
def command(chat: str, new_id: str | None, turn: int | None, as_json: bool) -> None:
    """Copy a CHAT, without its approvals, and print the copy's id."""
    from bos.sdk.chats import fork_chat

    fork = run_in_app(lambda app: fork_chat(app.services, chat, new_id, turn=turn))
    if as_json:
        print_json(fork)
    else:
        print_text(fork["chat_id"])
