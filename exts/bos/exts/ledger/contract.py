"""What a run ledger that several machines share must provide."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from bos.core import ExtensionPoint


class RunLedger(Protocol):
    """One that is registered with `chat_store="Name"` takes the local file's place when that store is selected."""

    async def append(self, lines: Sequence[Mapping[str, Any]]) -> None:
        """Keep these plain JSON objects in order. It is called off the turn's path, one call at a time."""

    async def read(self) -> Iterable[dict[str, Any]]:
        """The lines, oldest first, each with the added key `alive`: whether the app that wrote it still runs."""


pep_run_ledger = ExtensionPoint("pep_run_ledger", "Shared stores of the run ledger.", methods=["append", "read"])
