"""The config of rules, outcome hooks and signals."""

from typing import Annotated, Any, Literal, Required, TypeAlias

from annotated_types import Ge, Gt, Le, MaxLen, MinLen
from typing_extensions import TypedDict

from bos.core import About

EventName: TypeAlias = Literal["turn_ended", "tool_failed", "chat_idle", "token_pressure", "health_signal"]

# Not `float`: a config whose values pydantic converts has to be checked again at every start.
Number: TypeAlias = float | int

IDLE_SECONDS = 900
PERCENT = 80
COOLDOWN_SECONDS = 60
MAX_PER_HOUR = 30
MAX_DEPTH = 1
TIMEOUT_SECONDS = 30


class Trigger(TypedDict, total=False):
    match: Annotated[
        dict[str, Any],
        About("Fields of the event, each with a pattern or a list of them. `*` is any text, and case is ignored."),
    ]
    idle_seconds: Annotated[
        Number, Gt(0), Le(30 * 86_400), About("For chat_idle: how long after the last turn.", default=IDLE_SECONDS)
    ]
    percent: Annotated[
        Number, Gt(0), Le(100), About("For token_pressure: how full the context is after a turn.", default=PERCENT)
    ]


class Rule(Trigger, total=False):
    name: Required[Annotated[str, MinLen(1), MaxLen(64), About("Unique among the rules. It shows in their jobs.")]]
    event: Required[Annotated[EventName, About("What triggers the rule.")]]
    action: Required[
        Annotated[
            dict[str, Any],
            About("`type`, which is run_agent, compact, consolidate_memory, notify or your own, and its settings."),
        ]
    ]
    cooldown_seconds: Annotated[
        Number,
        Ge(0),
        Le(86_400),
        About("The least time between two firings for one chat or alert.", default=COOLDOWN_SECONDS),
    ]
    max_per_hour: Annotated[
        int, Ge(1), Le(1000), About("The most firings in any hour, over all chats and nodes.", default=MAX_PER_HOUR)
    ]
    max_depth: Annotated[
        int,
        Ge(1),
        Le(5),
        About("Its last allowed place in a chain of rules. At 1 it ignores what rules caused.", default=MAX_DEPTH),
    ]


class Hook(Trigger, total=False):
    command: Required[Annotated[str, MinLen(1), About("Run by /bin/sh in the workspace, with the event on its input.")]]
    timeout_seconds: Annotated[
        Number, Gt(0), Le(600), About("After this, the command and its children are killed.", default=TIMEOUT_SECONDS)
    ]


class Hooks(TypedDict, total=False):
    turn_ended: Annotated[Hook, About("After each turn, however it ended.")]
    tool_failed: Annotated[Hook, About("After a tool call that failed or was denied.")]
    chat_idle: Annotated[Hook, About("When a chat has had no turn for a while. A gateway runs it.")]
    token_pressure: Annotated[Hook, About("After a turn that leaves the context nearly full.")]
    health_signal: Annotated[Hook, About("For each new alert sent to POST /v1/health-signals.")]


class Ingress(TypedDict, total=False):
    enabled: Annotated[bool, About("Accept Alertmanager's webhooks at POST /v1/health-signals.", default=False)]
