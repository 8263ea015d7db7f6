"""`options.session_budget`: ceilings on what one chat uses, over all its turns."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from typing_extensions import TypedDict

from bos.core import (
    SUBCHAT,
    AbortTurn,
    About,
    AgentPlugin,
    HarnessPlugin,
    Request,
    Services,
    Stage,
    TurnContext,
    TurnInterceptor,
    ep_plugin,
    hookimpl,
    requests_in,
)

SECTION = "options.session_budget"
_WARN_AT = 80
_DOLLARS = "max_cost_usd"
_TOKENS = {"max_input_tokens": "prompt_tokens", "max_output_tokens": "completion_tokens"}
_FIGURES = {
    "max_input_tokens": "{:,} of its {:,} input tokens",
    "max_output_tokens": "{:,} of its {:,} output tokens",
    _DOLLARS: "${:,.4f} of its ${:,g}",
}


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from annotated_types import Ge, Le

    class Options(TypedDict, total=False):
        max_input_tokens: Annotated[int, Ge(0), About("A chat's ceiling. 0 is none.", default=0)]
        max_output_tokens: Annotated[int, Ge(0), About("A chat's ceiling. 0 is none.", default=0)]
        max_cost_usd: Annotated[float, Ge(0), About("A chat's ceiling, in US dollars. 0 is none.", default=0)]
        warn_at_percent: Annotated[float, Ge(0), Le(100), About("When to warn. 0 is never.", default=_WARN_AT)]

    return {SECTION: Options}


class _Tally:
    """A chat's totals, kept up to date during one turn and shared with its subagents."""

    def __init__(self, root: TurnContext) -> None:
        self.used: dict[str, float] = dict.fromkeys(_FIGURES, 0)
        self.counted = 0
        """How many of the turn's own requests are in `used`."""
        self.unmeasured: set[str] = set()
        self.told: list[str] = list(root.state.get(SECTION, ()))
        """The notices that the chat has had."""


@ep_plugin(name="SessionBudget", always=True, when=SECTION)
class SessionBudget(HarnessPlugin, AgentPlugin):
    """Stops a chat that has reached a ceiling on its tokens or its cost."""

    stages = ("prepare", "before_llm")

    async def setup(self, services: Services) -> None:
        options = services.sections[SECTION]
        self._services = services
        self._ceilings: dict[str, float] = {key: options[key] for key in _FIGURES if options.get(key)}
        self._warn_at: float = options.get("warn_at_percent", _WARN_AT)
        self._tallies: WeakKeyDictionary[object, _Tally] = WeakKeyDictionary()

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self] if self._ceilings else []

    async def get_summary_section(self, context: TurnContext) -> None:
        """Adds no text. It is asked before each summary, also of one between turns, which no interceptor sees."""
        if self._ceilings:
            await self._require_room(context)

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        root, tally = context.root, await self._require_room(context)
        notices = {}
        for key, ceiling in self._ceilings.items():
            used = tally.used[key]
            if self._warn_at and used * 100 >= ceiling * self._warn_at:
                # Named after the ceiling, so that a raised one gets a warning of its own.
                notices[f"{key}={ceiling}"] = f"This chat has used {_FIGURES[key].format(used, ceiling)} ({key})."
        for model in tally.unmeasured:
            notices[model] = f"{model} did not report its tokens, so [{SECTION}] cannot count them."
        if new := [name for name in notices if name not in tally.told]:
            tally.told += new
            for name in new:
                root.emit("notice", notices[name])
            await root.save_state(SECTION, tally.told)

    async def _require_room(self, context: TurnContext) -> _Tally:
        tally = await self._tally(context.root)
        if _DOLLARS in self._ceilings:  # before anything is spent on a model that could not be counted
            self._price(Request(context.services.llm.route(context.model).identity, {"prompt_tokens": 1}))
        for key, ceiling in self._ceilings.items():
            if tally.used[key] >= ceiling:
                figures = _FIGURES[key].format(tally.used[key], ceiling)
                raise AbortTurn(f"This chat has used {figures}. Raise {key} in [{SECTION}], or start a new chat.")
        return tally

    async def _tally(self, root: TurnContext) -> _Tally:
        if (tally := self._tallies.get(root.spending)) is None:
            tally, records = _Tally(root), root.earlier_records
            # A new subchat that no turn delegated, such as a memory consolidation's, works for the chat in its id.
            if not records and (owner := root.chat_id.rpartition(SUBCHAT)[0]):
                records = await self._services.chat_store.read(owner)
            for request in requests_in(records):
                self._count(tally, request)
            self._tallies[root.spending] = tally
        for request in root.spending.requests[tally.counted :]:
            self._count(tally, request)
            tally.counted += 1
        return tally

    def _count(self, tally: _Tally, request: Request) -> None:
        if _DOLLARS in self._ceilings:
            tally.used[_DOLLARS] += self._price(request)
        for key, kind in _TOKENS.items():
            tally.used[key] += request.usage.get(kind, 0)
        if not request.usage:
            tally.unmeasured.add(request.model)

    def _price(self, request: Request) -> float:
        if (price := self._services.cost([request])) is None:
            why = "has no known price" if request.usage else "did not report its tokens"
            raise AbortTurn(
                f"{request.model} {why}, so {_DOLLARS} in [{SECTION}] cannot be kept. "
                "Give it a price with a bos_price hook, or remove that ceiling."
            )
        return price
