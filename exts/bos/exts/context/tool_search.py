"""With many tools, the model gets a search tool in place of the long tail of schemas."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from bos.core import (
    AgentPlugin,
    HarnessPlugin,
    Stage,
    ToolContext,
    ToolRegistry,
    TurnContext,
    TurnInterceptor,
    ep_plugin,
    select,
)

Schema = dict[str, Any]

_FOUND = "found_tools"
_RESULTS = 8
_NAMES_IN_PROMPT = 1500  # characters
_SEARCH: Schema = {
    "name": "SearchTools",
    "description": "Find more tools by name or by what they do. Those that it returns can then be called.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}


@ep_plugin(name="ToolSearch", always=True)
class ToolSearch(HarnessPlugin):
    """Offers SearchTools instead of most schemas when an agent has more than `max_tools` tools."""

    def __init__(self, max_tools: int = 40) -> None:
        self._max_tools = max_tools

    def bind(self, config: Mapping[str, Any]) -> AgentPlugin:
        return _Catalogue(self._max_tools)


class _Catalogue(AgentPlugin):
    stages = ("prepare",)

    def __init__(self, max_tools: int) -> None:
        self._max_tools = max_tools
        self._held_back: dict[str, Schema] = {}

    def register_tools(self, registry: ToolRegistry) -> None:
        registry(**_SEARCH, hidden=True, read_only=True)(self._search)

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self]

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        may_search = select([_SEARCH["name"]], disabled=context.services.disabled_tools)
        if len(context.tools) <= self._max_tools or not may_search:
            return
        self._held_back = self._held_back or self._long_tail(context)
        offered = [tool for tool in context.tools if tool["function"]["name"] not in self._held_back]
        found = [self._held_back[name] for name in context.state.get(_FOUND, ()) if name in self._held_back]
        context.tools[:] = [*offered, {"type": "function", "function": _SEARCH}, *found]
        names = ", ".join(self._held_back)
        names = names if len(names) <= _NAMES_IN_PROMPT else names[:_NAMES_IN_PROMPT].rpartition(",")[0] + ", …"
        context.system_prompt += f"\n\nSearchTools loads any of {len(self._held_back)} more tools: {names}"

    def _long_tail(self, context: TurnContext) -> dict[str, Schema]:
        """Built-in and plugins' tools have first claim, then the user's own, then packages'. Each kind goes whole."""
        registered = context.services.registry.extensions("ep_tool")
        groups: dict[int, dict[str, Schema]] = {}
        for tool in context.tools:
            extension = registered.get(name := tool["function"]["name"])
            kind = extension.origin.kind if extension else "built-in"
            if name.startswith("mcp__"):  # a plugin adds them, but a large server must not displace the file tools
                kind = "package"
            groups.setdefault({"built-in": 0, "package": 2}.get(kind, 1), {})[name] = tool
        room = self._max_tools - 1
        tail: dict[str, Schema] = {}
        for _, group in sorted(groups.items()):
            if len(group) <= room:
                room -= len(group)
            else:
                tail |= group
        return tail

    @cached_property
    def _words(self) -> dict[str, Counter[str]]:
        """A word in a tool's name counts three times."""
        functions = {name: tool["function"] for name, tool in self._held_back.items()}
        return {name: Counter(_stems(name) * 3 + [*{*_stems(each["description"])}]) for name, each in functions.items()}

    async def _search(self, query: str, context: ToolContext) -> str:
        if not self._held_back:
            return "You already have every tool."
        scores: dict[str, float] = {}
        for stem in set(_stems(query)):
            having = {name: words[stem] for name, words in self._words.items() if stem in words}
            for name, count in having.items():
                scores[name] = scores.get(name, 0) + count * math.log(1 + len(self._words) / len(having))
        named = set(re.findall(r"[\w-]+", query.lower()))
        names = sorted(scores, key=lambda name: (name.lower() not in named, -scores[name], name))[:_RESULTS]
        if not names:
            return "No tool matches. Try other words, or a tool's name."
        turn = context.turn
        turn.tools += [self._held_back[name] for name in names if not turn.has_tool(name)]
        await turn.save_state(_FOUND, list(dict.fromkeys([*turn.state.get(_FOUND, ()), *names]))[-self._max_tools :])
        lines = (f"{name}: {self._held_back[name]['function']['description'][:200]}" for name in names)
        return "You can now call:\n" + "\n".join(lines)


def _stems(text: str) -> list[str]:
    """Words, with those in CamelCase and snake_case taken apart, and cut so that "creates" meets "creating"."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [word.removesuffix("s")[:5] for word in words]
