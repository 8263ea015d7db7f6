"""Run an agent in the background."""

import sys
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, connect_to_gateway, json_option, print_json, print_text, run_in_app

if TYPE_CHECKING:
    from bos.sdk import BosApp


@click.group(help=__doc__)
@config_option
def nanite() -> None:
    pass


@nanite.command()
@config_option
@click.argument("prompt")
@click.option("--actor", metavar="NAME", help="Who does it, if not the main actor.")
@click.option("--chat", "chat_id", metavar="ID", help="Go on with this chat, or start it.")
@click.option("--channel", metavar="ID", help="Deliver the answer to this channel.")
@click.option("--channel-chat", metavar="ID", help="The chat on that channel.")
@click.option("--no-start", is_flag=True, help="Start no gateway: leave the job to a later or another one.")
@json_option
def run(prompt: str, no_start: bool, as_json: bool, **where: Any) -> None:
    """Queue PROMPT on the gateway, and print the job's id. `-` reads it from standard input.

    The gateway is started if it is not running, and keeps running afterwards.
    """
    from bos.exts.automation.gateway_note import gateway_is_up, note_if_no_gateway
    from bos.exts.automation.jobs import queued_run
    from bos.exts.automation.runs import check_run, enqueue_run

    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if prompt == "-" else prompt

    async def enqueue(app: "BosApp") -> dict[str, str]:
        # In this order, a mistake starts no gateway, and a gateway that cannot start leaves no job behind.
        if not (no_start or gateway_is_up()):
            check_run(app.services, text, **where)
            click.echo(f"Started the gateway at {connect_to_gateway(start=True).url}.", err=True)
        return await queued_run(app.services, await enqueue_run(app.services, text, surface="nanite", **where))

    queued = run_in_app(enqueue)
    if as_json:
        print_json(queued)
    else:
        print_text(queued["job_id"])
        click.echo(f"Queued. To see the answer: boscli jobs show {queued['job_id']}", err=True)
    if no_start:
        note_if_no_gateway()
