"""`SubagentPlugin`, and the options that limit it."""

from collections.abc import Mapping
from typing import Annotated, Any
from weakref import WeakValueDictionary

from bos.core import About, AgentPlugin, HarnessPlugin, Services, TurnContext, check_binding, ep_plugin, hookimpl
from bos.exts.subagents.delegator import Delegator
from bos.exts.subagents.roles import listing, roles_of
from bos.exts.subagents.threads import Threads

_DEPTH, _THREADS = "options.agent_max_depth", "options.agent_max_threads"
_DEFAULT_LIMITS = {_DEPTH: 2, _THREADS: 4}


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from pydantic import NonNegativeInt

    meanings = {_DEPTH: "How deep subagents may nest.", _THREADS: "How many subagents a turn runs at once."}
    return {
        key: Annotated[NonNegativeInt, About(f"{meanings[key]} 0 means the default.", default=default)]
        for key, default in _DEFAULT_LIMITS.items()
    }


@ep_plugin(name="SubagentPlugin")
class SubagentPlugin(HarnessPlugin):
    """Lets an agent delegate tasks to the agents that its binding enables."""

    def default_config(self) -> Mapping[str, Any]:
        return {"enabled": [], "disabled": [], "task_template": "{task}", "confine": False}

    async def setup(self, services: Services) -> None:
        self._services = services
        self._limits = {key: services.sections.get(key) or default for key, default in _DEFAULT_LIMITS.items()}
        self._threads: WeakValueDictionary[str, Threads] = WeakValueDictionary()

    def validate_config(self, config: Mapping[str, Any]) -> None:
        config = _with_lists(config)
        check_binding(config, self.default_config())
        if "{task}" not in config["task_template"]:
            raise ValueError("`task_template` leaves out the task. Put {task} in it.")

    def bind(self, config: Mapping[str, Any]) -> AgentPlugin:
        config = _with_lists(config)
        if not (roles := roles_of(config, self._services)):
            return AgentPlugin()
        return Delegator(config, list(roles), listing(roles, self._services), self._limits[_DEPTH], self._threads_of)

    def _threads_of(self, root: TurnContext) -> Threads:
        """Each of the user's turns has its own, so that a chat that waits for approval holds up no other."""
        return self._threads.setdefault(root.turn_id, Threads(self._limits[_THREADS]))


def _with_lists(config: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**config, "enabled": ["*"]} if config["enabled"] == "*" else config
