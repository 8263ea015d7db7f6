"""What one app shares among its agents and extensions."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload
from weakref import WeakValueDictionary

from bos.core.agent.running import RunningTurns
from bos.core.approval import Approver
from bos.core.errors import StoreError
from bos.core.expansion import Expander
from bos.core.extensions.registry import Registry
from bos.core.models.client import LLMClient
from bos.core.outputs import Outputs
from bos.core.secrets import Secrets
from bos.core.spending import Request

if TYPE_CHECKING:
    from bos.core.agent.agent import Agent
    from bos.core.contract import ChatStore, Consolidator, JobRunner, MailRoute, TurnInterceptor

T = TypeVar("T")

DEFAULT_SERVICES = {
    "chat_store": "JsonlChatStore",
    "consolidator": "LLMConsolidator",
    "mail_route": "JsonlMailRoute",
    "job_runner": "InProcJobRunner",
}


class Agents(Protocol):
    def agent(self, name: str | None = None) -> Agent: ...

    def agent_descriptions(self) -> dict[str, str]: ...


class Services:
    """An extension gets it through a parameter named `services`, and a plugin in `setup`."""

    chat_store: ChatStore
    agents: Agents

    def __init__(
        self,
        *,
        registry: Registry,
        bos_dir: Path,
        workspace: Path,
        env: Mapping[str, str],
        harness: Mapping[str, Any],
        private_paths: list[Path],
        approve: Approver | None,
    ) -> None:
        self.registry = registry
        self.bos_dir = bos_dir
        """Where state goes."""
        self.path = registry.sources.path
        self.workspace = workspace
        self.env = env
        """This app's environment variables."""
        self.harness = {"interceptors": [], **DEFAULT_SERVICES, **harness}
        self.private_paths = private_paths
        """Files that may hold secrets."""
        self.code_paths: list[Path] = []
        """The configured places of extensions and agents, whether or not they exist yet."""
        self.config_paths: list[Path] = []
        """The files that are layers of the config, or would be if they existed."""
        self.approve = approve
        self.ways_to_approve: dict[str, str] = {} if approve else {"sdk": "`BosApp(approve=...)`"}
        """By a turn's `surface`: what a denied call names as a way to allow it, beside the config."""
        self.secrets = Secrets()
        self.expand = registry.expander = Expander(env, self.secrets, registry.sources)
        self.outputs = Outputs(bos_dir / "outputs")
        self.disabled_tools: list[str] = []
        """Patterns of tools that no agent gets."""
        self.interceptors: list[TurnInterceptor] = []
        """A program's own. They follow those of `[harness]`, in each agent that is prepared afterwards."""
        self.named_tools: dict[str, Sequence[str]] = {}
        """Config keys that list tools, so that a misspelt name gets a warning."""
        self.sections: dict[str, Any] = {}
        """The checked values of those config tables, declared by `bos_config_sections`, that the config has."""
        self.llm = LLMClient(registry, env)
        self.turns = RunningTurns()
        self._cleanup = AsyncExitStack()
        self._background = AsyncExitStack()
        self._spawned: set[asyncio.Task[None]] = set()
        self._resources: dict[Hashable, Any] = {}
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        registry.injected.update(services=self, workspace_dir=workspace)

    @property
    def capability_limit(self) -> int:
        """How many skills, roles or the like a prompt may list."""
        value = self.env.get("BOS_CAPABILITY_LIMIT", "").strip()
        if value and not value.isdecimal():
            self.registry.warn(f"BOS_CAPABILITY_LIMIT is ignored: {value!r} is not a whole number. Fix it.")
        return int(value) if value.isdecimal() else 50

    def cost(self, requests: Iterable[Request]) -> float | None:
        """In US dollars, or None if the price of any request is unknown."""
        hook, total = self.registry.hook("bos_price"), 0.0
        for model, usage in requests:
            if not (prices := hook(model=model, usage=usage) if hook else None):
                return None
            total += prices[0]
        return total

    def lock(self, key: Hashable) -> asyncio.Lock:
        """This app's lock for `key`. It is forgotten once nobody holds or awaits it."""
        return self._locks.get(key) or self._locks.setdefault(key, asyncio.Lock())

    def on_close(self, callback: Callable[[], object]) -> None:
        """Call it when the app closes, after the last turn. A hook uses this, since it cannot await `resource`."""
        self._cleanup.callback(callback)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run short work off the turn's path. It reports its own failures. The app waits for it before closing."""
        self._spawned.add(task := asyncio.create_task(work))
        task.add_done_callback(self._spawned.discard)

    async def _finish_spawned(self) -> None:
        while running := [task for task in self._spawned if not task.done()]:
            await asyncio.gather(*running, return_exceptions=True)

    async def resource(self, key: Hashable, factory: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Enter `factory()` on first use, share its value, and leave it when the app closes."""
        if key not in self._resources:
            async with self.lock(("resource", key)):
                if key not in self._resources:
                    stack = self._background if key == ("ep_job_runner", self.harness["job_runner"]) else self._cleanup
                    self._resources[key] = await stack.enter_async_context(factory())
        value: T = self._resources[key]
        return value

    @overload
    async def get(self, kind: Literal["chat_store"]) -> ChatStore: ...
    @overload
    async def get(self, kind: Literal["consolidator"]) -> Consolidator: ...
    @overload
    async def get(self, kind: Literal["mail_route"]) -> MailRoute: ...
    @overload
    async def get(self, kind: Literal["job_runner"]) -> JobRunner: ...
    async def get(self, kind: str) -> Any:
        """The implementation that `[harness]` selects, built on first use."""
        return await self.built(f"ep_{kind}", self.harness[kind])

    async def built(self, point: str, name: str) -> Any:
        """The app's one instance of an implementation. Its `aclose`, if it has one, is called when the app closes."""

        @asynccontextmanager
        async def opened() -> Any:
            service = await self.registry.invoke(point, name)
            try:
                yield service
            finally:
                if hasattr(service, "aclose"):
                    await service.aclose()

        return await self.resource((point, name), opened)

    def companion(self, point: str) -> str | None:
        """The implementation of `point` that goes with the selected chat store, which its `chat_store` option names."""
        store, extensions = self.harness["chat_store"], self.registry.extensions(point)
        return min(
            (name for name, each in extensions.items() if each.metadata.get("chat_store") == store), default=None
        )

    @asynccontextmanager
    async def holding_chat(self, chat_id: str) -> AsyncIterator[None]:
        """Keep other turns out of a chat: this app's, and other processes' if the store has a lock."""
        async with self.turns.hold(chat_id), getattr(self.chat_store, "lock", nullcontext)(chat_id):
            yield

    async def erase_chat(self, chat_id: str) -> None:
        """Remove one chat and all that is kept about it. The caller keeps turns out of it."""
        # The chat goes last, so that an erasure which was cut short can be asked for again.
        if forget_jobs := getattr(await self.get("job_runner"), "forget_chat", None):
            await forget_jobs(chat_id)
        with suppress(StoreError, OSError):  # a chat that cannot be read can still be deleted
            messages = [record["llm_message"] for record in await self.chat_store.read(chat_id)]
            self.outputs.forget(str(each.get("content")) for each in messages if each.get("role") == "tool")
        await self.chat_store.delete(chat_id)
        if deleted := self.registry.hook("bos_chat_deleted"):
            deleted(services=self, chat_id=chat_id)

    async def aclose(self) -> None:
        """Jobs end first, since they may run turns; then turns, since they use everything else."""
        with self.registry.active():
            async with self._background, self._cleanup:
                try:
                    await self._finish_spawned()  # it may enqueue jobs
                    await self._background.aclose()
                finally:
                    await self.turns.close()
                    await self._finish_spawned()
