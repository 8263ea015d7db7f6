"""What a slash command is, and what it may do."""

from collections.abc import Mapping
from typing import Any, Protocol

from bos.core import ExtensionPoint
from bos.exts.tui.options import Mode


class Tui(Protocol):
    """The terminal UI, as a slash command gets it."""

    chat_id: str

    @property
    def text_width(self) -> int:
        """The columns that `say` has."""

    def say(self, text: str) -> None:
        """Show plain text. It does not join the chat."""

    async def send(self, text: str, mode: Mode | None = None) -> None:
        """Send a message, as if it had been typed."""

    async def choose(self, title: str, choices: Mapping[str, str]) -> str | None:
        """Offer the values of `choices`. Returns the key of the chosen one, or None."""

    async def ask(self, title: str, text: str = "") -> str | None:
        """Have a line edited. Returns it, or None."""

    async def request(self, method: str, path: str, body: Any = None, *, timeout: float | None = 60) -> Any:
        """Call the gateway's HTTP API. `timeout` is in seconds; None for no limit."""

    def open_chat(self, chat_id: str) -> None: ...

    async def reload(self) -> None:
        """Show the chat as it is stored now, without what `say` showed."""


pep_tui_command = ExtensionPoint(
    "pep_tui_command", "Slash commands of `boscli tui`. Each takes `tui` and `argument`.", supplied=["tui", "argument"]
)
