"""Compare models and prompts on real turns."""

import json
from pathlib import Path

import click

from bos.cli import (
    config_option,
    json_option,
    limit_option,
    print_json,
    print_list,
    print_table,
    print_text,
    require_consent,
    run_in_app,
)
from bos.core import BosError, printable, run_in_thread, store_errors, write_atomically
from bos.exts.evaluation.shadow import promotion
from bos.exts.evaluation.shadow import report as reporting
from bos.exts.evaluation.shadow.captures import id_in
from bos.exts.evaluation.shadow.formats import Scorecard
from bos.exts.evaluation.shadow.listing import capture_json, each_capture, list_captures, scorecard_json, show_capture
from bos.exts.evaluation.shadow.options import SECTION, options_of, variant_named
from bos.exts.evaluation.shadow.page import page
from bos.exts.evaluation.shadow.storage import Store
from bos.exts.evaluation.shadow.view import CAPTURE_HEADER, capture_cells, outcome_line, print_capture
from bos.sdk import BosApp

_chat_option = click.option("--chat", metavar="ID", help="Only this chat's captures.")
_yes_option = click.option("-y", "--yes", is_flag=True, help="Show the diff, but do not ask.")
_RESTART = "A running gateway takes this at: boscli gateway restart"


@click.group("eval", help=__doc__)
@config_option
def evaluate() -> None:
    pass


@evaluate.group()
@config_option
def shadow() -> None:
    """Replay captured turns with the variants of [learning.shadow], and compare them."""


@shadow.command("list")
@_chat_option
@limit_option
@config_option
@json_option
def list_all(chat: str | None, limit: int, as_json: bool) -> None:
    """List captures, newest first."""
    rows = run_in_app(lambda app: list_captures(app.services, chat, limit))
    empty = f"No captures found. Turns are captured while [{SECTION}] has enabled = true."
    print_list(rows, capture_cells, CAPTURE_HEADER, as_json=as_json, empty=empty, limit=limit)


@shadow.command()
@click.argument("capture_id", metavar="ID")
@config_option
@json_option
def show(capture_id: str, as_json: bool) -> None:
    """Show a capture and its scorecards."""
    capture, cards = run_in_app(lambda app: show_capture(app.services, id_in(capture_id)))
    print_json(capture_json(capture, cards)) if as_json else print_capture(capture, cards)


@shadow.command()
@click.argument("capture_ids", metavar="[ID]...", nargs=-1)
@click.option("--variant", "variant_names", multiple=True, metavar="NAME", help="Only this one. It may be repeated.")
@click.option("--again", is_flag=True, help="Also those that already have a scorecard.")
@config_option
@json_option
def run(capture_ids: tuple[str, ...], variant_names: tuple[str, ...], again: bool, as_json: bool) -> None:
    """Replay captures here and now, with no gateway. By default, all that lack a scorecard or whose replay failed."""
    from bos.exts.evaluation.shadow.replaying import replay_each

    async def work(app: BosApp) -> list[Scorecard]:
        cards = []
        async for card in replay_each(app.services, capture_ids, variant_names, again=again):
            cards.append(card)
            if not as_json:
                print_text(outcome_line(card))
        return cards

    cards = run_in_app(work)
    if as_json:
        print_json(list(map(scorecard_json, cards)))
    elif not cards:
        click.echo("Nothing is waiting to be replayed.", err=True)
    if failed := sum(card["status"] == "failed" for card in cards):
        raise BosError(f"{failed} of {len(cards)} replays failed. Fix the cause, and run this again.")


@shadow.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the HTML page goes. By default, shadow/report.html with the workspace's state.",
)
@config_option
@json_option
def report(output: Path | None, as_json: bool) -> None:
    """Compare each variant with the original, in a table and on an HTML page."""

    async def work(app: BosApp) -> tuple[list[reporting.Comparison], Path]:
        return await reporting.compare(app.services), output or Store(app.services).folder / "report.html"

    rows, path = run_in_app(work)
    if as_json:
        print_json([row.as_json() for row in rows])
    if not rows:
        click.echo("There are no scorecards yet. Run: boscli eval shadow run", err=True)
        return
    if not as_json:
        print_table(map(reporting.cells, rows), reporting.HEADER)
        print_text("\n".join(["", *reporting.notes(rows)]))
    with store_errors("write", path):
        write_atomically(path, page(rows).encode(), mode=0o600)
    click.echo(f"Wrote {click.format_filename(path)}", err=True)


@shadow.command()
@click.argument("capture_ids", metavar="[ID]...", nargs=-1)
@_chat_option
@config_option
def export(capture_ids: tuple[str, ...], chat: str | None) -> None:
    """Print captures with their scorecards, as JSON Lines. By default, all."""

    async def work(app: BosApp) -> None:
        if capture_ids:
            for capture, cards in [await show_capture(app.services, each) for each in capture_ids]:
                click.echo(json.dumps(capture_json(capture, cards)))
        else:
            async for capture, cards in each_capture(app.services, chat):
                click.echo(json.dumps(capture_json(capture, cards)))

    if capture_ids and chat:
        raise click.UsageError("Give ids or --chat, not both.")
    run_in_app(work)


@shadow.command()
@click.argument("given_id", metavar="ID")
@config_option
@json_option
def delete(given_id: str, as_json: bool) -> None:
    """Delete a capture with its scorecards; or, with ID.VARIANT, one replay's scorecard."""
    run_in_app(lambda app: Store(app.services).delete(given_id))
    print_json({"deleted": [given_id]}) if as_json else print_text(f"Deleted {given_id}")


@shadow.command()
@click.option(
    "--retention-days", type=click.IntRange(0, 36_500), metavar="N", help="By default, the config's. 0 deletes all."
)
@config_option
@json_option
def purge(retention_days: int | None, as_json: bool) -> None:
    """Delete the captures, with their scorecards, that are older than N days."""

    async def work(app: BosApp) -> int:
        days = options_of(app.services).retention_days if retention_days is None else retention_days
        return await run_in_thread(Store(app.services).purge, days)

    count = run_in_app(work)
    print_json({"purged": count}) if as_json else click.echo(f"Deleted {count:,} capture{'s' * (count != 1)}.")


def _confirming(yes: bool, as_json: bool) -> promotion.Confirm:
    def confirm(diff: str) -> None:
        click.echo(printable(diff), err=as_json)
        if not yes:
            require_consent("Save this change?")

    return confirm


@shadow.command()
@click.argument("variant")
@click.option("-a", "--agent", metavar="NAME", help="Change this agent, instead of the default one.")
@_yes_option
@config_option
@json_option
def promote(variant: str, agent: str | None, yes: bool, as_json: bool) -> None:
    """Write a variant into the config, so that real turns run as its replays did."""

    async def work(app: BosApp) -> None:
        settings = variant_named(app.services, variant)
        if not any(row.n for row in await reporting.compare(app.services) if row.variant == settings):
            click.echo(f"Warning: no replay of {variant}, as it is now, has been scored.", err=True)
        await promotion.promote(app, variant, _confirming(yes, as_json), agent)

    run_in_app(work)
    if as_json:
        print_json({"promoted": variant})
    else:
        print_text(f"Promoted {variant}. To reverse it: boscli eval shadow rollback\n{_RESTART}")


@shadow.command()
@_yes_option
@config_option
@json_option
def rollback(yes: bool, as_json: bool) -> None:
    """Reverse the latest promotion, unless its keys have changed since."""
    variant = run_in_app(lambda app: promotion.roll_back(app, _confirming(yes, as_json)))
    print_json({"rolled_back": variant}) if as_json else print_text(f"Rolled back {variant}.\n{_RESTART}")
