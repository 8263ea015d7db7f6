"""`boscli chats compact`."""

import click

from bos.cli import config_option, json_option, print_json, print_text, reserved_stdout, run_in_app


@click.command("compact")
@click.argument("chat")
@click.option(
    "-a",
    "--agent",
    metavar="NAME",
    help="The agent whose model writes the summary. By default, that of a bare `boscli ask`.",
)
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="A model to use instead of the agent's.")
@config_option
@json_option
def command(chat: str, agent: str | None, model: str | None, as_json: bool) -> None:
    """Summarise a CHAT, so that later turns send less. The whole chat stays stored."""
    from bos.sdk import BosApp, require_chat

    async def compact(app: BosApp) -> tuple[int, int]:
        await require_chat(app.services, chat)
        return await app.agent(agent).compact(chat, model=model)

    with reserved_stdout():
        before, after = run_in_app(compact)
    if as_json:
        print_json({"chat_id": chat, "tokens_before": before, "tokens_after": after})
    elif before == after:
        print_text(f"Chat {chat} is already short, at about {before:,} tokens.")
    else:
        print_text(f"Compacted chat {chat} from about {before:,} tokens to {after:,}.")
