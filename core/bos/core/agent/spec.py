"""An agent's resolved settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from bos.core.models.client import MAX_RETRIES, STALL_TIMEOUT


@dataclass(frozen=True)
class AgentSpec:
    """An agent's settings, once all its layers are merged."""

    name: str
    agent_name: str
    description: str = ""
    system_prompt: str = ""
    prompt_prefix: str = ""
    model: str | None = None
    fallback_models: Sequence[str] = ()
    reasoning_effort: str | None = None
    max_tokens: int = 131072
    max_iterations: int = 80
    max_retries: int = MAX_RETRIES
    stall_timeout: float = STALL_TIMEOUT
    tool_timeout: float = 300
    tool_noise_filter: str = "keep_all"
    history_attribution: bool = False
    tools: Mapping[str, Any] = field(default_factory=dict)
    plugins: Mapping[str, Any] = field(default_factory=dict)
    plugin_bindings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def from_table(cls, name: str, table: Mapping[str, Any]) -> "AgentSpec":
        values = {key.replace("-", "_"): value for key, value in table.items() if key != "_parent"}
        return cls(**{"agent_name": name, **values, "name": name})

    def allowed_tools(self, names: Iterable[str]) -> list[str]:
        """Those that the agent's `tools` lists let through."""
        return select_by(names, self.tools)


def select(names: Iterable[str], enabled: Iterable[str] = ("*",), disabled: Iterable[str] = ()) -> list[str]:
    """The names that `enabled` includes, in its order, less those that `disabled` excludes.

    An entry matches in any letter case, with `*` for any text.
    """
    lowered = {name: name.lower() for name in names}

    def matching(patterns: Iterable[str]) -> list[str]:
        return [name for pattern in patterns for name, low in lowered.items() if fnmatchcase(low, pattern.lower())]

    excluded = set(matching(disabled))
    return [name for name in dict.fromkeys(matching(enabled)) if name not in excluded]


def select_by(names: Iterable[str], table: Mapping[str, Any]) -> list[str]:
    return select(names, table.get("enabled", ["*"]), table.get("disabled", ()))
