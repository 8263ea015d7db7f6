"""Run prompts on a schedule."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVar

import click

from bos.cli import (
    config_option,
    json_option,
    print_json,
    print_list,
    print_text,
    print_warnings,
    run_in_app,
    shortened,
)
from bos.core import Finding, Services
from bos.exts.automation import schedules
from bos.exts.automation.gateway_note import note_if_no_gateway
from bos.sdk import BosApp

F = TypeVar("F", bound=Callable[..., None])


def _fields(*, required: bool) -> Callable[[F], F]:
    options = [
        click.option("--cron", required=required, help='Minute, hour, day, month and weekday: "0 9 * * mon-fri".'),
        click.option("--prompt", required=required, help="What the actor is asked."),
        click.option("--timezone", metavar="ZONE", help="Such as Europe/Paris. The default is UTC."),
        click.option("--actor", metavar="NAME", help="Who is asked, if not the main actor."),
        click.option("--channel", metavar="ID", help="Deliver the answer to this channel."),
        click.option("--channel-chat", metavar="ID", help="The chat on that channel."),
        click.option("--catch-up/--no-catch-up", default=None, help="Make up for missed runs with one (the default)."),
    ]

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.group(help=__doc__)
@config_option
def schedule() -> None:
    pass


@schedule.command("list")
@config_option
@json_option
def list_command(as_json: bool) -> None:
    """List the schedules, with their next runs."""

    async def listed(app: BosApp) -> list[dict[str, Any]]:
        print_warnings(Finding(str(problem)) for problem in schedules.configured(app.services)[1])
        return await schedules.list_schedules(app.services)

    rows, header = run_in_app(listed), ("NAME", "CRON", "NEXT RUN", "IN CONFIG", "PROMPT")
    print_list(rows, _cells, header, as_json=as_json, empty="No schedules found. Make one with: boscli schedule create")
    if rows and not as_json:
        note_if_no_gateway()


@schedule.command()
@config_option
@click.argument("name")
@_fields(required=True)
@json_option
def create(as_json: bool, **fields: Any) -> None:
    """Add a schedule."""
    _save(lambda services: schedules.new_schedule(services, fields), as_json)


@schedule.command()
@config_option
@click.argument("name")
@_fields(required=False)
@json_option
def update(name: str, as_json: bool, **changes: Any) -> None:
    """Change the given fields of a schedule. An empty value restores a field's default."""
    if all(value is None for value in changes.values()):
        raise click.UsageError("Give something to change, such as --cron or --prompt.")
    _save(lambda services: schedules.changed_schedule(services, name, changes), as_json)


@schedule.command()
@config_option
@click.argument("name")
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a schedule. A run that it has queued goes on."""
    deleted = run_in_app(lambda app: schedules.delete_schedule(app.services, name))
    print_json(deleted) if as_json else print_text(f"Deleted {name}.")


def _save(checked: Callable[[Services], Awaitable[schedules.Schedule]], as_json: bool) -> None:
    async def saved(app: BosApp) -> dict[str, Any]:
        return await schedules.save(app.services, await checked(app.services))

    row = run_in_app(saved)
    print_json(row) if as_json else print_text(f"{row['name']} runs next at {_next_run(row)}.")
    note_if_no_gateway()


def _cells(row: dict[str, Any]) -> list[str]:
    prompt = shortened(row["prompt"], 50)
    return [row["name"], row["cron"], _next_run(row), "yes" if row["configured"] else "no", prompt]


def _next_run(row: dict[str, Any]) -> str:
    return f"{datetime.fromisoformat(row['next_run_at']):%Y-%m-%d %H:%M} {row['timezone']}"
