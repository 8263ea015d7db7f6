"""`boscli ask`: one turn, from the command line's input to its output."""

import json
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import click

from bos.cli.approving import terminal_approver
from bos.cli.console import progress, reserved_stdout, show_warnings
from bos.cli.event_loop import run
from bos.cli.output import spent
from bos.cli.root import EXIT_INCOMPLETE
from bos.cli.turn_display import TurnDisplay
from bos.cli.workspaces import current_workspace
from bos.config import Workspace
from bos.core import AgentResult, ConfigError, read_text
from bos.core.agent.prompts import MAX_INPUT_BYTES
from bos.core.json_schema import parse_json
from bos.core.models.routing import NoModelError
from bos.sdk import BosApp, find_chats, new_chat_id

_CUT_SHORT = {"length": "the model's output limit", "content_filter": "the provider's content filter"}


class Question(NamedTuple):
    prompt: str
    model: str | None
    agent: str | None
    chat: str | None
    resume: bool
    attach: tuple[str, ...]
    schema: str | None
    as_json: bool
    no_stream: bool
    yes: bool


def answer(question: Question) -> int:
    show_warnings()
    workspace = current_workspace(or_default_preset=True)
    prompt = "\n\n".join(filter(None, [question.prompt, _piped_input()]))
    if not prompt.strip() and not question.attach:
        raise click.UsageError('Give a prompt, as in boscli ask "Hello", or pipe one in.')
    with reserved_stdout() as out:
        try:
            result = run(_run(question._replace(prompt=prompt), workspace, out))
        except NoModelError as error:
            raise ConfigError(f"{error}\n  --model openai/gpt-5.5             for this question alone") from None
    if cause := _CUT_SHORT.get(result.finish_reason):
        progress(f"The answer was cut short by {cause}.")
    return EXIT_INCOMPLETE if cause else 0


async def _run(question: Question, workspace: Workspace, out: TextIO) -> AgentResult:
    schema = None if question.schema is None else _read_schema(question.schema)
    async with BosApp(workspace, approve=terminal_approver(allow_all=question.yes)) as app:
        app.services.ways_to_approve["cli"] = "`boscli ask --yes`"
        # A preset keeps the chats of every folder in one store.
        scope = {} if workspace.is_project else {"workspace": str(workspace.workspace_dir)}
        chat_id = await _latest_chat(app, scope) if question.resume else question.chat
        if chat_id is None:
            chat_id = new_chat_id()
        prints_json = question.as_json or schema is not None
        with TurnDisplay(None if prints_json else out, stream=not question.no_stream) as display:
            result = await app.agent(question.agent).run(
                chat_id,
                question.prompt,
                on_event=display.show,
                attachments=question.attach,
                schema=schema,
                llm_args={"model": question.model},
                metadata={**scope, "surface": "cli"},
            )
        if prints_json:
            printed = result.as_json(chat_id) if question.as_json else result.output
            # Escaped on a terminal, which would obey the control characters that JSON leaves as they are.
            print(json.dumps(printed, ensure_ascii=out.isatty()), file=out, flush=True)
        if sys.stderr.isatty() and not question.as_json:
            progress(f"{spent(result.usage, result.cost)} · chat {chat_id}")
        return result


def _piped_input() -> str:
    if sys.stdin.isatty():
        return ""
    reminder = threading.Timer(3, progress, ["Waiting for piped input to end. If there is none, add < /dev/null."])
    reminder.start()
    try:
        data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    finally:
        reminder.cancel()
    if len(data) > MAX_INPUT_BYTES:
        raise ConfigError(f"The piped input is over {MAX_INPUT_BYTES // 2**20} MiB. Name a file for the agent to read.")
    if b"\0" in data:
        raise ConfigError("The piped input is not UTF-8 text. Convert it, or give an image with --attach.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").rstrip("\n")


def _read_schema(given: str) -> dict[str, Any]:
    inline = given.lstrip().startswith("{")
    try:
        schema = parse_json(given if inline else read_text(Path(given)))
    except ValueError as error:
        raise ConfigError(f"--schema{'' if inline else ' ' + given} is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise ConfigError(f'--schema {given} must hold a JSON Schema, such as {{"type": "object", ...}}.')
    return schema


async def _latest_chat(app: BosApp, scope: dict[str, str]) -> str:
    store = app.services.chat_store
    for chat in await find_chats(app.services, subagents=False):
        if not scope or any(scope.items() <= record["metadata"].items() for record in await store.read(chat.chat_id)):
            return chat.chat_id
    raise ConfigError("There is no chat to continue in this folder. Ask without --continue first.")
