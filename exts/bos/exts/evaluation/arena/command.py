"""Have several models take one prompt, and keep the best result.

ROUND is a round's id, or `last`. CANDIDATE is a candidate's number, or its model.
"""

import shutil
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import click

from bos.cli import (
    config_option,
    json_option,
    limit_option,
    print_json,
    print_list,
    print_text,
    reserved_stdout,
    run_in_app,
    shortened,
    terminal_approver,
)
from bos.core import Services, printable

_round = click.argument("round_id", metavar="ROUND")


@click.group(help=__doc__)
@config_option
def arena() -> None:
    pass


@arena.command()
@config_option
@click.argument("prompt")
@click.option(
    "-m", "--model", "models", multiple=True, metavar="PROVIDER/MODEL", help="A candidate. Repeat it for each."
)
@click.option("--verify", metavar="COMMAND", help="Run this in each copy afterwards. Exit status 0 passes.")
@click.option("--judge", metavar="PROVIDER/MODEL", help="Have this model mark each candidate.")
@click.option("--chat", "chat_id", metavar="ID", help="Go on from this chat, or start it.")
@click.option("-a", "--agent", metavar="NAME", help="The agent that the models run.")
@click.option("-y", "--yes", is_flag=True, help="Approve every call, also those that a copy cannot contain.")
@json_option
def run(as_json: bool, yes: bool, **request: Any) -> None:
    """Run the candidates at once, each in its own copy of the workspace."""
    from bos.exts.evaluation.arena.running import run_round

    def report(line: str) -> None:
        click.secho(printable(line), dim=True, err=True)

    approve = terminal_approver(allow_all=yes)
    round_ = _operate(lambda services: run_round(services, approve=approve, report=report, **request))
    _print(round_, as_json)
    if not sys.stdin.isatty() and any(each["refused_calls"] for each in round_["candidates"]):
        report("Calls were denied, as there was nobody to ask. Allow them with --yes, or in [permissions].")
    if all(each["error"] for each in round_["candidates"]):
        sys.exit(1)


@arena.command("list")
@config_option
@click.option("--chat", "chat_id", metavar="ID", help="Only this chat's.")
@limit_option
@json_option
def list_command(as_json: bool, chat_id: str | None, limit: int) -> None:
    """List the newest rounds."""
    from bos.exts.evaluation.arena.settling import list_rounds

    def cells(row: dict[str, Any]) -> list[str]:
        created = f"{datetime.fromisoformat(row['created_at']).astimezone():%Y-%m-%d %H:%M}"
        return [row["id"], row["status"], created, ", ".join(row["models"]), shortened(row["prompt"], 50)]

    rows = _operate(lambda services: list_rounds(services, chat_id, limit))
    header = "ROUND", "STATUS", "CREATED", "MODELS", "PROMPT"
    print_list(rows, cells, header, as_json=as_json, empty="No rounds found.", limit=limit)


@arena.command()
@config_option
@click.argument("round_id", metavar="[ROUND]", default="last")
@click.argument("candidate", required=False)
@json_option
def show(round_id: str, candidate: str | None, as_json: bool) -> None:
    """Show a round side by side, or one candidate in full."""
    from bos.exts.evaluation.arena.rounds import candidate_of
    from bos.exts.evaluation.arena.settling import show_round
    from bos.exts.evaluation.arena.view import in_full

    round_ = _operate(lambda services: show_round(services, round_id))
    if candidate is None:
        _print(round_, as_json)
    else:
        chosen = candidate_of(round_, candidate)
        print_json(chosen) if as_json else print_text(in_full(chosen))


@arena.command()
@config_option
@_round
@click.argument("candidate")
@click.option("--allow-protected", is_flag=True, help="Also apply changes to files such as bos.toml and .env.")
@json_option
def accept(round_id: str, candidate: str, allow_protected: bool, as_json: bool) -> None:
    """Apply a candidate's changes to the workspace, and add its answer to the chat. Other runs are stopped."""
    from bos.exts.evaluation.arena.settling import accept

    _print_state(_operate(lambda s: accept(s, round_id, candidate, allow_protected=allow_protected)), as_json)


@arena.command()
@config_option
@_round
@json_option
def dismiss(round_id: str, as_json: bool) -> None:
    """End a round and apply nothing. One that is running is stopped."""
    from bos.exts.evaluation.arena.settling import dismiss

    _print_state(_operate(lambda services: dismiss(services, round_id)), as_json)


@arena.command()
@config_option
@_round
@click.argument("candidates", metavar="[CANDIDATE]...", nargs=-1)
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="Who merges, if not the first candidate's model.")
@json_option
def merge(round_id: str, candidates: tuple[str, ...], model: str | None, as_json: bool) -> None:
    """Have a model combine the answers into a further candidate."""
    from bos.exts.evaluation.arena.combining import merge

    _print_newest(_operate(lambda services: merge(services, round_id, candidates, model)), as_json)


@arena.command()
@config_option
@_round
@click.argument("picks", metavar="NUMBER:PATH...", nargs=-1, required=True)
@click.option("--answer", metavar="CANDIDATE", help="Whose answer goes with the files, if not a list of them.")
@json_option
def stitch(round_id: str, picks: tuple[str, ...], answer: str | None, as_json: bool) -> None:
    """Make a further candidate from chosen files of several, as in 1:app.py 2:test_app.py."""
    from bos.exts.evaluation.arena.combining import files_from, stitch

    _print_newest(_operate(lambda services: stitch(services, round_id, files_from(picks), answer)), as_json)


def _operate(operation: Callable[[Services], Awaitable[Any]]) -> Any:
    with reserved_stdout():
        return run_in_app(lambda app: operation(app.services))


def _print(round_: Any, as_json: bool) -> None:
    if as_json:
        print_json(round_)
        return
    from bos.exts.evaluation.arena.rounds import is_undecided
    from bos.exts.evaluation.arena.view import side_by_side

    print_text(side_by_side(round_, shutil.get_terminal_size((120, 24)).columns))
    if is_undecided(round_) and not all(each["error"] for each in round_["candidates"]):
        print_text(f"Next: boscli arena accept {round_['id']} NUMBER; or show, merge, stitch or dismiss.")


def _print_state(round_: Any, as_json: bool) -> None:
    from bos.exts.evaluation.arena.view import state

    print_json(round_) if as_json else print_text(state(round_))


def _print_newest(round_: Any, as_json: bool) -> None:
    from bos.exts.evaluation.arena.view import in_full

    newest = round_["candidates"][-1]
    advice = f"Next: boscli arena accept {round_['id']} {newest['id']}"
    print_json(round_) if as_json else print_text(f"{in_full(newest)}\n\n{advice}")
