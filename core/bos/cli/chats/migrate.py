"""`boscli chats migrate`."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, json_option, print_json, print_text, run_in_app

if TYPE_CHECKING:
    from bos.core import Services

_LISTED = 20
_PROGRESS_STEP = 1000


def _settings(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (equals and key.isidentifier()):
            raise click.BadParameter("write KEY=VALUE, such as store_dir=old.")
        try:
            settings[key] = json.loads(value)
        except ValueError:
            settings[key] = value
    return settings


_setting_option = partial(click.option, multiple=True, callback=_settings, metavar="KEY=VALUE")


@click.command("migrate")
@click.option("--from", "source", metavar="STORE", help="The store to read. By default, the selected one.")
@click.option("--to", "target", metavar="STORE", help="The store to add to. By default, the selected one.")
@_setting_option("--from-setting", help="A setting of the source, in place of the one in [exts].")
@_setting_option("--to-setting", help="A setting of the target, in place of the one in [exts].")
@config_option
@json_option
def command(
    source: str | None, target: str | None, from_setting: dict[str, Any], to_setting: dict[str, Any], as_json: bool
) -> None:
    """Copy every chat to another store, and verify it. Run it again to resume."""
    from bos.sdk.migration import StoreChoice, migrate_chats

    def progress(done: int, total: int) -> None:
        if done % _PROGRESS_STEP == 0:
            click.echo(f"{done:,} of {total:,} chats", err=True)

    async def migrate(services: "Services") -> dict[str, Any]:
        selected = services.harness["chat_store"]
        stores = StoreChoice(source or selected, from_setting), StoreChoice(target or selected, to_setting)
        return await migrate_chats(services, *stores, progress=progress)

    if not (source or target or from_setting or to_setting):
        raise click.UsageError("Name the other store with --from or --to, such as --from JsonlChatStore.")
    result = run_in_app(lambda app: migrate(app.services))
    if as_json:
        print_json(result)
    else:
        print_text(f"Chats copied and verified: {result['copied']:,}. Already there: {result['present']:,}.")
        if result["empty"]:
            print_text(f"Left out, since they have no readable record: {_some(result['empty'])}")
        if result["different"]:
            raise click.ClickException(
                f"Not copied, since the target has another history under the same id: {_some(result['different'])}. "
                "In the target, fork each to a new id and delete it. Then run this again."
            )
    sys.exit(bool(result["different"]))


def _some(chat_ids: Sequence[str]) -> str:
    more = f" and {len(chat_ids) - _LISTED:,} more (see --json)" if chat_ids[_LISTED:] else ""
    return ", ".join(map(repr, chat_ids[:_LISTED])) + more
