"""Compare models and prompts on real turns."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from bos.cli import config_option, json_option, limit_option, print_json, print_table, print_text, run_in_app
from bos.core import BosError, ConfigError, run_in_thread, store_errors, write_atomically
from bos.exts.evaluation.shadow import promotion
from bos.exts.evaluation.shadow import report as reporting
from bos.exts.evaluation.shadow.captures import id_in
from bos.exts.evaluation.shadow.formats import ORIGINAL, Capture, Scorecard, Side, prompt_text
from bos.exts.evaluation.shadow.listing import each_capture, list_captures, show_capture
from bos.exts.evaluation.shadow.options import SECTION, mistakes, options_of, variant_named
from bos.exts.evaluation.shadow.page import page
from bos.exts.evaluation.shadow.storage import Store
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
    if as_json:
        print_json(rows)
    elif rows:
        print_table(map(_cells, rows), ("ID", "STARTED", "CLASS", "MODEL", "PROMPT", "REPLAYS"))
    else:
        click.echo(f"No captures found. Turns are captured while [{SECTION}] has enabled = true.", err=True)


def _cells(row: dict[str, Any]) -> list[str]:
    replays = ", ".join(f"{name}: {status}" for name, status in row["replays"].items())
    return [
        row["id"],
        f"{datetime.fromisoformat(row['created_at']).astimezone():%m-%d %H:%M:%S}",
        row["task_class"],
        row["model"],
        row["prompt"][:40],
        (replays or "-") if row["replayable"] else f"not replayable: {row['reason']}",
    ]


@shadow.command()
@click.argument("capture_id", metavar="ID")
@config_option
@json_option
def show(capture_id: str, as_json: bool) -> None:
    """Show a capture and its scorecards."""
    capture, cards = run_in_app(lambda app: show_capture(app.services, id_in(capture_id)))
    if as_json:
        print_json(_whole(capture, cards))
        return
    facts = {
        "Capture": capture["id"],
        "Chat": capture["chat_id"],
        "Agent": f"{capture['agent']}, on {capture['model']}",
        "Task class": capture["task_class"],
        "Replayable": "yes" if capture["replayable"] else f"no: {capture['reason']}",
        "Files": ", ".join(capture["files_before"]),
        "Calls": ", ".join(call["name"] for call in capture["calls"]),
    }
    print_table((name, value) for name, value in facts.items() if value)
    print_text(f"\n== prompt\n{prompt_text(capture['prompt'])}")
    if marked := [card["original"] for card in sorted(cards, key=lambda card: card["created_at"]) if card["original"]]:
        print_text(f"\n== {ORIGINAL}\n{_described(marked[-1])}")
    elif capture["answer"]:
        print_text(f"\n== {ORIGINAL}\n{capture['answer']}")
    for card in cards:
        calls = {"Recorded results": card["recorded_calls"], "Refused calls": card["refused_calls"]}
        lines = [
            f"\n== {card['variant']['name']}: {card['status']}",
            card["reason"],
            f"Cut short: {card['cut_short']}" if "cut_short" in card else "",
            *(f"{label}: {', '.join(names)}" for label, names in calls.items() if names),
            _described(card["replay"]) if card["replay"] else "",
        ]
        print_text("\n".join(filter(None, lines)))


def _whole(capture: Capture, cards: list[Scorecard]) -> dict[str, Any]:
    return {**capture, "scorecards": cards}


def _described(side: Side) -> str:
    figures = f"{side['model']}, cost {reporting.dollars(side['cost'])}, {reporting.duration(side['seconds'])}"
    scores = (
        f"{each['scorer']}: {each['summary']}  {' '.join(each['detail'].split())[-300:]}" for each in side["scores"]
    )
    return "\n".join([figures, *map(str.rstrip, scores), "", side["answer"]])


@shadow.command()
@click.argument("capture_ids", metavar="[ID]...", nargs=-1)
@click.option("--variant", "variant_names", multiple=True, metavar="NAME", help="Only this one. It may be repeated.")
@click.option("--again", is_flag=True, help="Also those that already have a scorecard.")
@config_option
@json_option
def run(capture_ids: tuple[str, ...], variant_names: tuple[str, ...], again: bool, as_json: bool) -> None:
    """Replay captures here and now, with no gateway. By default, all that lack a scorecard or whose replay failed."""
    from bos.exts.evaluation.shadow.replaying import replay

    async def work(app: BosApp) -> list[Scorecard]:
        services, store, cards = app.services, Store(app.services), []
        options = options_of(services)
        if not (variants := [variant_named(services, each) for each in variant_names] or options.variants):
            raise ConfigError(f"There are no variants to replay with. Add one to [[{SECTION}.variants]].")
        if found := list(mistakes(services)):
            raise ConfigError(*found)
        store.sweep(options.retention_days)
        names = [store.name_of(each) for each in capture_ids]
        for capture in map(store.require, names):
            if not capture["replayable"]:
                raise BosError(f"{capture['id']} is not replayable: {capture['reason']}. Choose another.")
        for name in names or store.names()[::-1]:
            for variant in variants:
                if card := await replay(services, name, variant, again=again):
                    cards.append(card)
                    if not as_json:
                        print_text(_outcome(card))
        return cards

    cards = run_in_app(work)
    if as_json:
        print_json(cards)
    elif not cards:
        click.echo("Nothing is waiting to be replayed.", err=True)
    if failed := sum(card["status"] == "failed" for card in cards):
        raise BosError(f"{failed} of {len(cards)} replays failed. Fix the cause, and run this again.")


def _outcome(card: Scorecard) -> str:
    new, old = card["replay"], card["original"]
    if card["status"] != "scored" or not (new and old):
        return f"{card['id']}  {card['status']}: {card['reason']}"
    judged = " (includes a model's judgement)" * new["model_judged"]
    refused = f"; refused: {', '.join(card['refused_calls'])}" * bool(card["refused_calls"])
    short = f"; cut short: {card['cut_short']}" if "cut_short" in card else ""
    marks = " against ".join(reporting.mark(side["quality"]) for side in (new, old))
    return f"{card['id']}  quality {marks}{judged}{refused}{short}"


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
                click.echo(json.dumps(_whole(capture, cards)))
        else:
            async for capture, cards in each_capture(app.services, chat):
                click.echo(json.dumps(_whole(capture, cards)))

    if capture_ids and chat:
        raise click.UsageError("Give ids or --chat, not both.")
    run_in_app(work)


@shadow.command()
@click.argument("given_id", metavar="ID")
@config_option
def delete(given_id: str) -> None:
    """Delete a capture with its scorecards; or, with ID.VARIANT, one replay's scorecard."""
    run_in_app(lambda app: Store(app.services).delete(given_id))
    print_text(f"Deleted {given_id}")


@shadow.command()
@click.option(
    "--retention-days", type=click.IntRange(0, 36_500), metavar="N", help="By default, the config's. 0 deletes all."
)
@config_option
def purge(retention_days: int | None) -> None:
    """Delete the captures, with their scorecards, that are older than N days."""

    async def work(app: BosApp) -> int:
        days = options_of(app.services).retention_days if retention_days is None else retention_days
        return await run_in_thread(Store(app.services).purge, days)

    count = run_in_app(work)
    click.echo(f"Deleted {count:,} capture{'s' * (count != 1)}.")


def _confirming(yes: bool) -> promotion.Confirm:
    def confirm(diff: str) -> None:
        print_text(diff)
        try:
            agreed = yes or click.confirm("Save this change?", err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise BosError("Nothing was changed. To save it without a question, add --yes.")

    return confirm


@shadow.command()
@click.argument("variant")
@click.option("-a", "--agent", metavar="NAME", help="Change this agent, instead of the default one.")
@_yes_option
@config_option
def promote(variant: str, agent: str | None, yes: bool) -> None:
    """Write a variant into the config, so that real turns run as its replays did."""

    async def work(app: BosApp) -> None:
        settings = variant_named(app.services, variant)
        if not any(row.n for row in await reporting.compare(app.services) if row.variant == settings):
            click.echo(f"Warning: no replay of {variant}, as it is now, has been scored.", err=True)
        await promotion.promote(app, variant, _confirming(yes), agent)

    run_in_app(work)
    print_text(f"Promoted {variant}. To reverse it: boscli eval shadow rollback\n{_RESTART}")


@shadow.command()
@_yes_option
@config_option
def rollback(yes: bool) -> None:
    """Reverse the latest promotion, unless its keys have changed since."""
    print_text(f"Rolled back {run_in_app(lambda app: promotion.roll_back(app, _confirming(yes)))}.\n{_RESTART}")
