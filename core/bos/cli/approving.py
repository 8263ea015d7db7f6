"""Asks the person at the terminal to approve a call."""

import json
import os
import sys

import click

from bos import posix
from bos.cli.console import progress_held
from bos.core import ApprovalRequest, Approver, Decision, printable, run_in_thread

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_DECISIONS: dict[bytes, Decision] = {b"y": "once", b"yes": "once", b"c": "chat", b"chat": "chat"}


def terminal_approver(*, allow_all: bool) -> Approver | None:
    return _allow if allow_all else _ask if sys.stdin.isatty() and sys.stderr.isatty() else None


async def _allow(request: ApprovalRequest) -> Decision:
    return "once"


async def _ask(request: ApprovalRequest) -> Decision:
    # Never shortened: what is left out could be the part that matters.
    detail = request.detail or json.dumps(request.call.arguments, ensure_ascii=False, indent=2)
    is_diff = "\n@@ " in detail
    lines = [
        click.style(f"  {line}", fg=_COLOURS.get(line[:1]) if is_diff else None)
        for line in printable(detail).split("\n")
    ]
    who = f"{request.turn.agent_name}: " if request.turn.parent else ""
    for_chat = "" if request.protected else f", [c] {request.call.name} for this chat"
    click.echo("\n".join([click.style(printable(f"{who}{request.reason}:"), bold=True), *lines]), err=True)
    posix.discard_typed_input(sys.stdin)  # what was typed before the question is no answer to it
    click.echo(f"Allow? [y] once{for_chat}, [N] deny: ", nl=False, err=True)
    # Unbuffered: a thread that waits in sys.stdin holds a lock, and the interpreter could not exit.
    with progress_held():
        reply = await run_in_thread(os.read, sys.stdin.fileno(), 1024)
    decision = _DECISIONS.get(reply.strip().lower(), "deny")
    return "deny" if decision == "chat" and request.protected else decision
