"""The object that every surface opens."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any, Self, cast

from bos.config.agents import Layer
from bos.config.checking import Checker
from bos.config.runtime import main_actor
from bos.config.workspace import StrPath, Workspace
from bos.core import Agent, AgentSpec, Approver, BosError, ConfigError, Services, merge_tables
from bos.core.extensions.index import Loading
from bos.core.extensions.registry import Registry
from bos.sdk.startup import Started, keep_state_out_of_git, start


class BosApp:
    """A configuration with its own extensions, services and agents. Use it in `async with`.

    `approve(request)` decides on the calls that need approval. Without it, they are denied. With `eager`,
    every extension is imported when the app opens, so that no later edit on disk reaches it.
    """

    def __init__(
        self,
        config: Workspace | Mapping[str, Any] | None = None,
        bos_dir: StrPath | None = None,
        *,
        approve: Approver | None = None,
        eager: bool = False,
    ) -> None:
        if isinstance(config, Workspace) and bos_dir is not None:
            raise TypeError("A Workspace has its own bos_dir. Give bos_dir only with a dict.")
        self.workspace = config if isinstance(config, Workspace) else Workspace(config or {}, bos_dir or ".bos")
        self._approve = approve
        self._loading = Loading(use_index=not eager)
        self._lender: Services | None = None
        self._started: Started | None = None
        self._agents: dict[str | None, Agent] = {}
        self._cleanup = AsyncExitStack()

    @staticmethod
    def of(services: Services) -> "BosApp":
        """The app that an extension is running in."""
        return cast(BosApp, services.agents)

    def derive(self, workspace: Workspace, *, approve: Approver | None = None) -> "BosApp":
        """Another app, to open while this one is open. See `Workspace.derive`.

        It finds its extensions as this one does, and uses this one's providers, connections and known secrets.
        """
        other = BosApp(workspace, approve=approve)
        other._loading, other._lender = self._loading, self.services
        return other

    async def __aenter__(self) -> Self:
        if self._started:
            raise BosError("This app is already open. Make another BosApp.")
        async with AsyncExitStack() as cleanup:
            checker = Checker(self.workspace.sources)
            started = start(self.workspace, self._approve, cleanup, checker, self._loading)
            started.services.agents = self
            if lender := self._lender:
                own = started.services
                own.llm, own.secrets, own.expand = lender.llm, lender.secrets, lender.expand
                own.registry.expander = lender.expand
            await self._finish_starting(started, checker)
            self._started, self._cleanup = started, cleanup.pop_all()
        return self

    async def _finish_starting(self, started: Started, checker: Checker) -> None:
        checker.raise_problems()
        keep_state_out_of_git(self.workspace)
        started.services.chat_store = await started.services.get("chat_store")

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self._cleanup.aclose()
        finally:
            self._started, self._agents = None, {}

    @property
    def _open(self) -> Started:
        if self._started is None:
            raise BosError("The app is not open. Use it inside `async with BosApp(...) as app`.")
        return self._started

    @property
    def services(self) -> Services:
        return self._open.services

    @property
    def registry(self) -> Registry:
        return self.services.registry

    @property
    def agent_names(self) -> list[str]:
        return self._open.agents.names

    @property
    def config(self) -> dict[str, Any]:
        return self._open.config

    @property
    def main_actor(self) -> str:
        """With no actors configured there is one, `main`, which runs the default agent."""
        return main_actor(self.config.get("runtime", {})) or "main"

    def actor_agent(self, name: str) -> Agent:
        """A new agent with the actor's identity and overrides."""
        has_actors = self.config.get("runtime", {}).get("actors")
        return self._new_agent(*(self._of_actor(name) if has_actors else self._choose(None)))

    def agent_kinds(self) -> dict[str, Any]:
        return {
            "agent_kinds": [{"name": name, "description": text} for name, text in self.agent_descriptions().items()]
        }

    def agent_descriptions(self) -> dict[str, str]:
        """Each agent's own description. No factory runs for it."""
        return {name: self._open.agents.description(name) for name in self.agent_names}

    def agent(self, name: str | None = None) -> Agent:
        """With no name: the main actor's agent, else the only configured one, else `main`, else `BOS`."""
        if name not in self._agents:
            kind, overrides = self._choose(name)
            self._agents[name] = (
                self.agent(kind) if name is None and not overrides else self._new_agent(kind, overrides)
            )
        return self._agents[name]

    async def build_agent(self, name: str | None = None, agent_cfg: Mapping[str, Any] | None = None) -> Agent:
        """An agent that is ready to run. `agent_cfg` overrides its settings, for the returned agent alone."""
        agent = self.agent(name)
        if agent_cfg:
            checker = Checker("agent_cfg")
            own = Layer(checker.valid_part(agent_cfg, "AgentDefaults"), "agent_cfg")
            checker.raise_problems()
            kind, overrides = self._choose(name)
            agent = self._new_agent(kind, [*overrides, own])
        await agent.prepare()
        return agent

    def _choose(self, name: str | None) -> tuple[str, list[Layer]]:
        """The agent that a name, or none, means; and the layers that go over its own."""
        if name is not None:
            return name, []
        if actor := main_actor(self._open.config.get("runtime", {})):
            return self._of_actor(actor)
        configured, names = list(self._open.agents.configured), self.agent_names
        name = configured[0] if len(configured) == 1 else "main" if "main" in names else "BOS"
        if name not in names and names:
            raise ConfigError(f"No agent is the default. Choose one of {', '.join(names)}, or name one `main`.")
        return name, []

    def _of_actor(self, name: str) -> tuple[str, list[Layer]]:
        actor = self._open.config["runtime"].get("actors", {}).get(name, {})
        table = {"agent_name": name, **actor.get("agent_cfg", {})}
        location = ("runtime", "actors", name, "agent_cfg")
        return actor.get("agent", name), [
            Layer(table, self.workspace.sources.layer_of(".".join(location)).source, location)
        ]

    def _new_agent(self, name: str, overrides: list[Layer]) -> Agent:
        catalog = self._open.agents
        if problem := catalog.why_missing(name):
            raise ConfigError(problem[0].upper() + problem[1:])

        async def resolve() -> AgentSpec:
            layers = [*await catalog.layers(name), *overrides]
            return AgentSpec.from_table(name, merge_tables(*(layer.table for layer in layers)))

        return Agent(name, self.services, resolve)
