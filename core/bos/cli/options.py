"""Options that several commands share."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from bos.cli import completing

CONFIG_SOURCE = "bos.config_source"
CONFIG_FLAGS = "bos.config_flags"
_ALL_ROWS = 10**9

F = TypeVar("F", bound=Callable[..., Any])


def _remember(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[CONFIG_SOURCE] = value


def _remember_flags(context: click.Context, parameter: click.Parameter, flags: tuple[str, ...]) -> None:
    context.meta[CONFIG_FLAGS] = [*context.meta.get(CONFIG_FLAGS, ()), *flags]


_source_option = click.option(
    "-c",
    "--config",
    metavar="FILE|PRESET",
    expose_value=False,
    callback=_remember,
    shell_complete=completing.presets_or_files,
    help="A config file, or a preset: default, local or team.",
)
_set_option = click.option(
    "--set",
    metavar="KEY=VALUE",
    multiple=True,
    expose_value=False,
    callback=_remember_flags,
    help="Set a config key, for this run.",
)


def config_option(command: F) -> F:
    """`-c` and `--set`, which are accepted before and after the command's name."""
    return _source_option(_set_option(command))


def config_source() -> str | None:
    """What `-c` named: a preset, or a file by its absolute path."""
    source: str | None = click.get_current_context().meta.get(CONFIG_SOURCE)
    return os.path.abspath(file) if source and os.path.isfile(file := os.path.expanduser(source)) else source


def config_flags() -> list[str]:
    return list(click.get_current_context().meta.get(CONFIG_FLAGS, ()))


def config_arguments() -> list[str]:
    """The `-c` and `--set` that give another `boscli`, in any folder or shell, the config that was chosen here."""
    source = config_source() or os.environ.get("BOS_CONFIG")
    return [*(["-c", source] if source else []), *(word for flag in config_flags() for word in ("--set", flag))]


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
"""`--json`, as the parameter `as_json`."""

limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    default=20,
    show_default=True,
    callback=lambda context, parameter, limit: min(limit or _ALL_ROWS, _ALL_ROWS),
    help="Most rows to show; 0 for all.",
)
"""`-n` and `--limit`. For 0, the command gets a number that is larger than any list."""
