"""What a store of memories must provide."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from bos.core import ExtensionPoint


class Memory(NamedTuple):
    """One remembered fact."""

    id: int
    """Positive, and never used again."""
    text: str
    created_at: str
    updated_at: str
    """ISO 8601, as is `created_at`."""


class MemoryBackend(Protocol):
    """No call sees or changes a memory of another scope. Text arrives checked and redacted."""

    async def add(self, scope: str, text: str) -> Memory:
        """Return the existing memory if the scope already has this text."""

    async def update(self, scope: str, id: int, text: str) -> Memory | None: ...

    async def delete(self, scope: str, id: int) -> Memory | None: ...

    async def get(self, scope: str, id: int) -> Memory | None: ...

    async def newest(self, scope: str, limit: int | None) -> Sequence[Memory]: ...

    async def search(self, scope: str, query: str, limit: int) -> Sequence[Memory]:
        """Best first. `query` is any text."""

    async def scopes(self) -> Mapping[str, int]:
        """How many memories each scope has."""


pep_memory_backend = ExtensionPoint(
    "pep_memory_backend", "Stores of memories.", methods=[name for name in vars(MemoryBackend) if name[0] != "_"]
)


def indexed_words(text: str) -> str:
    """For a backend's index: folded words between spaces. In a script without spaces, each character is one."""
    from bos.exts.memory import words  # not on every start

    return words.indexed_words(text)


def query_terms(query: str) -> tuple[list[str], list[str]]:
    """The phrases of such words to search for, and looser ones for when those find nothing."""
    from bos.exts.memory import words

    return words.query_terms(query)


class Consolidation(NamedTuple):
    """What a consolidator has changed."""

    added: list[Memory]
    merged: list[Memory]
    """Those that now also say what the `removed` ones did."""
    removed: list[Memory]
    refused: int
    """How many of the proposed changes were left out as unsafe."""


pep_memory_consolidator = ExtensionPoint(
    "pep_memory_consolidator",
    "Functions that draw memories from a chat, merge duplicates, and return a `Consolidation`.",
    supplied=["agent", "chat_id", "scope", "backend", "chat_model"],
)
DEFAULT_CONSOLIDATOR = "LLMMemoryConsolidator"
