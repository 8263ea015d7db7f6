"""What the ledger's writer and reader agree on."""

from typing import TYPE_CHECKING

from bos.core import Journal, Services

if TYPE_CHECKING:
    from bos.exts.ledger.shared import SharedLedger

VERSION = 1
MAX_BYTES = 8 * 2**20


def journal_of(services: Services) -> Journal:
    return Journal(f"{services.bos_dir}/runs/runs.jsonl", MAX_BYTES)


def shared_ledger_of(services: Services) -> "SharedLedger | None":
    """The ledger that goes with the chat store, if there is one. It takes the journal's place."""
    if name := services.companion("pep_run_ledger"):
        from bos.exts.ledger.shared import shared_ledger

        return shared_ledger(services, name)
    return None


def warn_of_loss(services: Services, cause: str) -> None:
    services.registry.warn(f"Turns go on, but are missing from `boscli runs`. {cause}", fault=False)
