"""The built-in slash commands."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from bos.core import BosError
from bos.exts.tui import settings
from bos.exts.tui.contract import Tui, pep_tui_command

if TYPE_CHECKING:
    from bos.exts.tui.app import ChatApp

_KEYS = """\
Enter           Send
Ctrl+J          Start a new line
Up, Down        Go through earlier messages
Tab             Complete an @actor or a /command
Esc             Interrupt the turn
PgUp, PgDn      Scroll; at the top, load older turns
Ctrl+O          Unfold or fold all tool calls; a click does one
Ctrl+Q          Quit"""


def _app(tui: Tui) -> "ChatApp":
    """For the commands that are about the UI itself."""
    return cast("ChatApp", tui)


@pep_tui_command(name="help")
def show_help(tui: Tui, argument: str) -> None:
    """List the commands and keys."""
    tui.say("\n".join([*(f"{name:<15} {text}" for name, text in _app(tui).slash_commands.items()), "", _KEYS]))


@pep_tui_command
async def new(tui: Tui, argument: str) -> None:
    """Start a new chat."""
    tui.open_chat((await tui.request("POST", "/api/chats"))["chat_id"])


@pep_tui_command
async def chats(tui: Tui, argument: str) -> None:
    """Pick a chat, or open the one with the given id."""
    if not argument:
        rows = await tui.request("GET", "/api/chats?limit=100")
        if not rows:
            raise BosError("There are no chats yet.")
        argument = await tui.choose("Chats", {row["chat_id"]: _chat_line(row) for row in rows}) or ""
    if argument:
        tui.open_chat(argument)


def _chat_line(row: dict[str, Any]) -> str:
    title = " ".join(row["title"].split())[:36]
    return f"{datetime.fromisoformat(row['updated_at']).astimezone():%b %d %H:%M}  {title:<36}  {row['chat_id']}"


@pep_tui_command
async def queue(tui: Tui, argument: str) -> None:
    """Send a message that waits for the running turn."""
    await tui.send(argument, "queue")


@pep_tui_command
async def steer(tui: Tui, argument: str) -> None:
    """Send a message into the running turn."""
    await tui.send(argument, "steer")


@pep_tui_command
async def interrupt(tui: Tui, argument: str) -> None:
    """Stop the running turn, and send a message instead."""
    await tui.send(argument, "interrupt")


@pep_tui_command
def plan(tui: Tui, argument: str) -> None:
    """Hide or show the plan and tasks."""
    _app(tui).toggle_plan()


@pep_tui_command
async def theme(tui: Tui, argument: str) -> None:
    """Pick a theme."""
    await settings.edit(_app(tui), settings.THEME)


@pep_tui_command(name="settings")
async def edit_settings(tui: Tui, argument: str) -> None:
    """Change common options."""
    await settings.pick_and_edit(_app(tui))


@pep_tui_command(name="quit")
def leave(tui: Tui, argument: str) -> None:
    """Leave. A running turn goes on in the gateway."""
    _app(tui).exit()
