"""`boscli`, and what a package's command builds on. The kernel is imported only when a command runs."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from bos.cli.gateway.address import connect_to_gateway
from bos.cli.options import config_arguments, config_option, json_option, limit_option
from bos.cli.output import print_json, print_list, print_table, print_text, print_warnings, shortened
from bos.cli.root import main as main  # the entry point

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import TextIO

    from bos.core import Approver
    from bos.sdk import BosApp, Workspace

T = TypeVar("T")

__all__ = [
    "config_arguments",
    "config_option",
    "connect_to_gateway",
    "current_workspace",
    "json_option",
    "limit_option",
    "print_json",
    "print_list",
    "print_table",
    "print_text",
    "print_warnings",
    "require_consent",
    "reserved_stdout",
    "run_in_app",
    "shortened",
    "terminal_approver",
]


def reserved_stdout() -> "AbstractContextManager[TextIO]":
    """The real standard output. Meanwhile, whatever extensions and their child processes print goes to stderr."""
    from bos.cli import console

    return console.reserved_stdout()


def terminal_approver(*, allow_all: bool = False) -> "Approver | None":
    """Asks at the terminal, as `boscli ask` does. None if there is no terminal."""
    from bos.cli import approving

    return approving.terminal_approver(allow_all=allow_all)


def require_consent(question: str) -> None:
    """Raise unless the user says yes at the terminal. A command skips this with `--yes`."""
    from bos.cli import console

    console.require_consent(question)


def current_workspace(*, if_trusted: bool = False) -> "Workspace":
    """The one that `boscli ask` would use. With `if_trusted`, the default preset stands in for one that is not."""
    from bos.cli import workspaces

    if if_trusted and workspaces.untrusted_folders():
        return workspaces.current_recipe()._replace(source="default").load()
    return workspaces.current_workspace(or_default_preset=True)


def run_in_app(work: "Callable[[BosApp], Awaitable[T]]", *, despite_mistakes: bool = False) -> T:
    """Open the current workspace, and return what `work` does.

    With `despite_mistakes`, a broken config is a warning, and the app has the defaults and the workspace's state.
    """
    from contextlib import AsyncExitStack

    from bos.cli.console import show_warnings
    from bos.cli.event_loop import run
    from bos.cli.workspaces import stand_in
    from bos.core import ConfigError
    from bos.sdk import BosApp

    async def opened() -> T:
        async with AsyncExitStack() as stack:
            with reserved_stdout():  # what an extension prints at import is no part of the result
                try:
                    app = await stack.enter_async_context(BosApp(workspace))
                except ConfigError as error:
                    if not despite_mistakes:
                        raise
                    app = await stack.enter_async_context(BosApp(stand_in(error, workspace)))
            return await work(app)

    show_warnings()
    try:
        workspace = current_workspace()
    except ConfigError as error:
        if not despite_mistakes:
            raise
        workspace = stand_in(error)
    return run(opened())
