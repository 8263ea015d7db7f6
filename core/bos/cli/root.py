"""The top of the command line, and the one place where errors become messages and exit codes."""

import gc
import os
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import click

from bos.cli.groups import LazyGroup
from bos.cli.options import config_option

BUILT_IN_COMMANDS = ("ask", "chats", "gateway", "init", "trust", "dirs", "ext", "inspect", "doctor", "completion")

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INCOMPLETE = 3
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class _Root(LazyGroup):
    """Built-in commands win their names, and run without a look at what is installed."""

    @cached_property
    def _from_packages(self) -> Mapping[str, click.Command]:
        from bos.cli.package_commands import package_commands

        return package_commands()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*self.own_names, *self._from_packages]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, cmd_name) or self._from_packages.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted." if sys.stderr.isatty() else "Interrupted.", err=True)
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(EXIT_BROKEN_PIPE)
        except Exception as error:
            from bos.core import ConfigError, describe_exception, printable

            if os.environ.get("BOS_DEBUG") == "1":
                raise
            message = str(error) if isinstance(error, OSError) else describe_exception(error)
            click.echo(f"{click.style('Error:', fg='red')} {printable(message)}", err=True)
            ctx.exit(EXIT_USAGE if isinstance(error, ConfigError) else EXIT_FAILED)


@click.group(
    cls=_Root,
    package="bos.cli",
    names=BUILT_IN_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@config_option
@click.version_option(package_name="bos-framework", prog_name="boscli")
def boscli() -> None:
    """Run LLM agents that are built from extensions."""


def main() -> None:
    """Run `boscli`."""
    # Start-up makes many objects that live to the end: collecting among them, then and at exit, is wasted time.
    gc.set_threshold(50_000)
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # closed by the caller; the null device takes its descriptor
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        boscli(prog_name="boscli")
    finally:
        gc.freeze()
