"""The operations on one scope, which the tools and the command share."""

from collections.abc import Sequence
from dataclasses import dataclass

from bos.core import AgentSpec, Services, ToolError, clean_text
from bos.exts.memory.contract import Memory, MemoryBackend, pep_memory_backend

LOCAL_BACKEND = "SqliteMemoryBackend"
MAX_CHARS = 2000


@dataclass
class Memories:
    services: Services
    backend_name: str
    """Empty for the one that goes with the chat store."""
    scope: str

    @classmethod
    def of(cls, services: Services, spec: AgentSpec, backend: str | None, scope: str | None) -> "Memories":
        """An agent's, unless `backend` or `scope` says otherwise."""
        bound = spec.plugin_bindings.get("MemoryPlugin", {}).get("backend", "")
        return cls(services, backend or bound, scope or spec.agent_name)

    async def backend(self) -> MemoryBackend:
        """One for the app, built on first use, so that a turn which needs no memory imports none of it."""
        name = self.backend_name or self.services.companion(pep_memory_backend.name) or LOCAL_BACKEND
        backend: MemoryBackend = await self.services.built(pep_memory_backend.name, name)
        return backend

    async def add(self, text: str) -> Memory:
        return await (await self.backend()).add(self.scope, self._storable(text))

    async def revise(self, id: int, text: str) -> Memory:
        return self._found(id, await (await self.backend()).update(self.scope, id, self._storable(text)))

    async def forget(self, id: int) -> Memory:
        return self._found(id, await (await self.backend()).delete(self.scope, id))

    async def get(self, id: int) -> Memory:
        return self._found(id, await (await self.backend()).get(self.scope, id))

    async def newest(self, limit: int | None) -> Sequence[Memory]:
        return await (await self.backend()).newest(self.scope, limit)

    async def search(self, query: str, limit: int) -> Sequence[Memory]:
        if query.strip() in ("", "*"):
            return await self.newest(limit)
        return await (await self.backend()).search(self.scope, clean_text(query[:MAX_CHARS]), limit)

    def _storable(self, text: str) -> str:
        text = self.services.secrets.redact(clean_text(text).replace("\0", "").strip())
        if not text:
            raise ToolError("A memory cannot be empty. Give its text.")
        if len(text) > MAX_CHARS:
            raise ToolError(f"A memory holds at most {MAX_CHARS} characters, not {len(text)}. Shorten or split it.")
        return text

    def _found(self, id: int, memory: Memory | None) -> Memory:
        if memory is None:
            raise ToolError(f"There is no memory {id} in the scope {self.scope!r}. Search for it to get its id.")
        return memory
