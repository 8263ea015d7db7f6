"""`[options.arena]`."""

from typing import Annotated, Literal, TypeAlias

from annotated_types import Ge, Gt
from typing_extensions import TypedDict

from bos.core import About, ConfigError, Services

SECTION = "options.arena"

Policy: TypeAlias = Literal["off", "first_passing", "lowest_cost", "lowest_latency", "eval_shadow"]

_DEFAULTS: "Options" = {
    "enabled": True,
    "models": [],
    "verify": "",
    "scorers": [],
    "copy_ignored": ["node_modules", ".venv", "venv"],
    "timeout": 1800,
    "auto_select_policy": "off",
    "auto_select_min_passing": 1,
    "retention_days": 30,
}


class Options(TypedDict, total=False):
    enabled: Annotated[bool, About("Whether the arena may run models and apply results.", default=_DEFAULTS["enabled"])]
    models: Annotated[list[str], About("The candidates of a round that names none.")]
    verify: Annotated[str, About("The command that checks each candidate, in a round that names none.")]
    scorers: Annotated[list[str], About("More `pep_scorer`s for each candidate, such as Judge.")]
    copy_ignored: Annotated[
        list[str], About("Names of ignored files and folders that commands need.", default=_DEFAULTS["copy_ignored"])
    ]
    timeout: Annotated[float, Gt(0), About("Seconds for each candidate's turn.", default=_DEFAULTS["timeout"])]
    auto_select_policy: Annotated[
        Policy, About("Which passing candidate is accepted when a round ends.", default=_DEFAULTS["auto_select_policy"])
    ]
    auto_select_min_passing: Annotated[
        int, Ge(1), About("How many candidates must pass for that.", default=_DEFAULTS["auto_select_min_passing"])
    ]
    retention_days: Annotated[float, Gt(0), About("How long a round is kept.", default=_DEFAULTS["retention_days"])]


def options_of(services: Services) -> Options:
    configured: Options = services.sections.get(SECTION, {})
    return {**_DEFAULTS, **configured}


def require_enabled(services: Services) -> None:
    if not options_of(services)["enabled"]:
        raise ConfigError(f"The arena is off. Set enabled = true in [{SECTION}].")
