"""Allow, revoke and list the users of a Telegram bot."""

import click

from bos.cli import config_option, json_option, print_json, print_list, print_text, run_in_app
from bos.core import ConfigError, did_you_mean
from bos.exts.telegram.access import Access
from bos.sdk import BosApp

_user_argument = click.argument("user_id", type=click.IntRange(1, 2**63))
_channel_option = click.option(
    "--channel", metavar="ID", help="A channel_id. Needed if there are several Telegram channels."
)


@click.group(help=__doc__)
@config_option
def telegram() -> None:
    pass


def _channels(wanted: str | None) -> dict[str, Access]:
    async def configured(app: BosApp) -> dict[str, Access]:
        return {
            table["channel_id"]: Access(
                app.services.bos_dir, table["channel_id"], table.get("settings", {}).get("allowed_users", ())
            )
            for table in app.config.get("runtime", {}).get("channels", ())
            if table["type"] == "TelegramChannel"
        }

    if not (found := run_in_app(configured)):
        raise ConfigError('There is no Telegram channel. Add [[runtime.channels]] with type = "TelegramChannel".')
    if wanted and wanted not in found:
        raise ConfigError(f"There is no Telegram channel {wanted!r}.{did_you_mean(wanted, found)}")
    return {wanted: found[wanted]} if wanted else found


def _one_channel(wanted: str | None) -> tuple[str, Access]:
    if len(found := _channels(wanted)) > 1:
        raise ConfigError(f"Say which channel with --channel: {', '.join(found)}.")
    return found.popitem()


def _report(channel: str, user_id: int, may: str, as_json: bool) -> None:
    if as_json:
        print_json({"channel_id": channel, "user_id": user_id})
    else:
        print_text(f"User {user_id} {may} use {channel}.")


@telegram.command()
@_user_argument
@_channel_option
@config_option
@json_option
def allow(user_id: int, channel: str | None, as_json: bool) -> None:
    """Pair a user, who may then talk to the agents and approve their calls."""
    name, access = _one_channel(channel)
    access.pair(user_id)
    _report(name, user_id, "may now", as_json)


@telegram.command()
@_user_argument
@_channel_option
@config_option
@json_option
def revoke(user_id: int, channel: str | None, as_json: bool) -> None:
    """Undo a pairing."""
    name, access = _one_channel(channel)
    if not access.allows(user_id):
        raise ConfigError(f"User {user_id} is not paired with {name}. See: boscli telegram list")
    access.unpair(user_id)
    if access.allows(user_id):
        raise ConfigError(
            f"User {user_id} is in the allowed_users of {name}. Remove the id there, and run: boscli gateway restart"
        )
    _report(name, user_id, "may no longer", as_json)


@telegram.command("list")
@_channel_option
@json_option
@config_option
def list_users(channel: str | None, as_json: bool) -> None:
    """List who is allowed."""
    rows = [
        {"channel_id": name, "user_id": user_id, "source": source}
        for name, access in _channels(channel).items()
        for source, users in (("config", access.listed), ("paired", access.paired()))
        for user_id in users
    ]
    empty = "Nobody is allowed yet. Run: boscli telegram allow USER_ID"
    print_list(rows, lambda row: list(row.values()), ("CHANNEL", "USER", "SOURCE"), as_json=as_json, empty=empty)
