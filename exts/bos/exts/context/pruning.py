"""`options.pruning`: old tool output makes room before a chat has to be summarised."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from bos.core import (
    About,
    AgentPlugin,
    HarnessPlugin,
    Services,
    Stage,
    TurnContext,
    TurnInterceptor,
    ep_plugin,
    estimate_tokens,
    hookimpl,
)

SECTION = "options.pruning"
_START = 60
_KEPT_TOOLS = ["LoadSkill", "AskSubagent"]
_KEPT_CHARACTERS = 300
_NOTE = "\n[The rest of this old result is left out to save room. Read or search again if you need it.]"
# As shares of the chat's budget. Each trim costs the provider's prompt cache, so it must free a fair amount.
_RECENT = 0.2
_WORTHWHILE = 0.1


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from pydantic import Field
    from typing_extensions import TypedDict

    class Options(TypedDict, total=False):
        enabled: Annotated[bool, About("Trim old tool output from what the model is sent.", default=True)]
        start_at_percent: Annotated[
            int, Field(ge=1, le=100), About("How full the chat's budget is when that starts.", default=_START)
        ]
        keep_tools: Annotated[list[str], About("Tools whose output is never trimmed.", default=_KEPT_TOOLS)]

    return {SECTION: Options}


@ep_plugin(name="Pruning", always=True)
class Pruning(HarnessPlugin, AgentPlugin):
    """Trims old tool output from what the model is sent. The store keeps it whole."""

    stages = ("before_llm",)

    async def setup(self, services: Services) -> None:
        options = services.sections.get(SECTION, {})
        self._enabled: bool = options.get("enabled", True)
        self._start: float = options.get("start_at_percent", _START) / 100
        self._kept_tools: list[str] = options.get("keep_tools", _KEPT_TOOLS)

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self] if self._enabled else []

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        budget = context.services.llm.chat_budget(context)
        if context.tokens < budget * self._start:
            return
        calls = (call for message in context.messages for call in message.get("tool_calls") or ())
        kept = {call["id"] for call in calls if call["function"]["name"] in self._kept_tools}
        old, recent, seen_by_model = [], 0, False
        for message in reversed(context.messages):
            seen_by_model = seen_by_model or message["role"] == "assistant"
            if (
                message["role"] == "tool"
                and isinstance(message["content"], str)
                and message["tool_call_id"] not in kept
            ):
                if seen_by_model and recent >= budget * _RECENT and len(message["content"]) > 3 * _KEPT_CHARACTERS:
                    old.append(message)
                recent += estimate_tokens([message])
        if (before := estimate_tokens(old)) >= budget * _WORTHWHILE:
            for message in old:
                message["content"] = message["content"][:_KEPT_CHARACTERS] + _NOTE
            context.tokens -= before - estimate_tokens(old)
