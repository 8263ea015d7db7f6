"""`boscli chats delete`."""

import click

from bos.cli import config_option, json_option, print_json, print_text, require_consent, run_in_app


@click.command("delete")
@click.argument("chat")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@config_option
@json_option
def command(chat: str, yes: bool, as_json: bool) -> None:
    """Delete a CHAT, with its subagents' chats and its checkpoints."""
    from bos.sdk import require_chat
    from bos.sdk.chats import delete_chat

    if not yes:
        run_in_app(lambda app: require_chat(app.services, chat))
        require_consent(f"Delete chat {chat!r} for good?")
    result = run_in_app(lambda app: delete_chat(app.services, chat))
    if as_json:
        print_json(result)
    else:
        print_text("\n".join(f"Deleted {each}" for each in result["deleted"]))
