"""Show or change the configuration."""

import asyncio
import json
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

import click

from bos.cli import (
    config_option,
    current_workspace,
    json_option,
    print_json,
    print_table,
    print_text,
    print_warnings,
    reserved_stdout,
)
from bos.core import Finding, leaves
from bos.sdk import Settings, change_setting

T = TypeVar("T")

_global_option = click.option("--global", "for_user", is_flag=True, help="In the user-wide bos.toml.")
_JOINERS = "boscli.config"


class _Joinable(click.Group):
    """A package adds a command with an entry point."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group=_JOINERS).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        joined = (entry.load() for entry in entry_points(group=_JOINERS, name=cmd_name))
        return self.commands.get(cmd_name) or next(joined, None)


@click.group(cls=_Joinable, help=__doc__)
@config_option
def config() -> None:
    pass


def _read(look: Callable[[Settings], T]) -> T:
    async def opened() -> T:
        async with Settings.of(current_workspace()) as settings:
            print_warnings(map(Finding, settings.mistakes))
            return look(settings)

    with reserved_stdout():
        return asyncio.run(opened())


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


@config.command("list")
@config_option
@json_option
def list_all(as_json: bool) -> None:
    """List what the layers set, with secrets masked."""
    values = _read(Settings.values)
    if as_json:
        print_json(values)
    else:
        for key, value in values.items():
            print_text(f"{key} = {_written(value)}")


@config.command("get")
@click.argument("key")
@config_option
@json_option
def get(key: str, as_json: bool) -> None:
    """Print the value in force for a dotted key, bare."""
    value = _read(lambda settings: settings.get(key))
    if as_json:
        print_json({"key": key, "value": value})
    elif isinstance(value, dict):
        for names, item in leaves(value):
            print_text(f"{'.'.join(names)} = {_written(item)}")
    else:
        print_text(value if isinstance(value, str) else _written(value))


@config.command("explain")
@click.argument("key")
@config_option
@json_option
def explain(key: str, as_json: bool) -> None:
    """Show what each layer says of a key, lowest first."""
    told = _read(lambda settings: settings.explain(key))
    if as_json:
        print_json(told)
        return

    def shown(value: Any) -> str:
        return "(not set)" if value is None else _written(value)

    print_text(f"{told['key']} = {shown(told['value'])}\n{told['description']}".rstrip() + "\n")
    rows = [(each["layer"], each["source"], shown(each["value"])) for each in told["layers"]]
    print_table(rows, ["LAYER", "SOURCE", "VALUE"])


@config.command("schema")
@config_option
def schema() -> None:
    """Print the JSON Schema of a config file, with the tables of the installed extensions."""
    print_json(_read(Settings.schema))


@config.command("set", context_settings={"ignore_unknown_options": True})  # for a negative number
@click.argument("key")
@click.argument("value")
@_global_option
@config_option
@json_option
def set_value(key: str, value: str, for_user: bool, as_json: bool) -> None:
    """Set a key, unless that makes a mistake. VALUE is read as TOML if it fits as that, and else as text."""
    _change(key, value, for_user, as_json)


@config.command("unset")
@click.argument("key")
@_global_option
@config_option
@json_option
def unset(key: str, for_user: bool, as_json: bool) -> None:
    """Remove a key or a table, unless that makes a mistake."""
    _change(key, None, for_user, as_json)


def _change(key: str, value: str | None, for_user: bool, as_json: bool) -> None:
    with reserved_stdout():
        done = asyncio.run(
            change_setting(
                current_workspace(if_trusted=for_user), key, value, for_user=for_user, typed=value is not None
            )
        )
    if as_json:
        print_json(done)
        return
    print_text(f"{'Removed' if value is None else 'Set'} {done['key']} in {done['file']}")
    if others := ", ".join(done["also_set_by"]):
        print_warnings([Finding(f"A higher layer sets it too: {others}. See: boscli config explain {done['key']}")])
