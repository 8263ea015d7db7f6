"""`[learning.shadow]`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, Required

from bos.core import About, ConfigError, Services, did_you_mean
from bos.exts.evaluation.shadow.formats import ORIGINAL, Variant

SECTION = "learning.shadow"


class Options(NamedTuple):
    enabled: bool = False
    capture_top_level_runs: bool = True
    sample_rate: float = 1.0
    retention_days: int = 30
    max_capture_bytes: int = 2**20
    allow_repos: Sequence[str] = ()
    deny_repos: Sequence[str] = ()
    allow_sessions: Sequence[str] = ()
    deny_sessions: Sequence[str] = ()
    allow_task_classes: Sequence[str] = ()
    deny_task_classes: Sequence[str] = ()
    scorers: Sequence[str] = ("Judge",)
    variants: Sequence[Variant] = ()


def options_of(services: Services) -> Options:
    return Options(**services.sections.get(SECTION, {}))


def variant_named(services: Services, name: str) -> Variant:
    variants = {each["name"]: each for each in options_of(services).variants}
    if name not in variants:
        hint = did_you_mean(name, variants) or f" Add it to [[{SECTION}.variants]]."
        raise ConfigError(f"There is no variant {name[:80]!r}.{hint}")
    return variants[name]


def mistakes(services: Services) -> Iterator[str]:
    """Names that lead nowhere. They stop replays, but must not stop real turns."""
    options, registry = options_of(services), services.registry

    def problem(key: str, why: str) -> str:
        return str(registry.sources.problem(f"{SECTION}.{key}", why))

    for name in options.scorers:
        if name not in registry.extensions("pep_scorer"):
            yield problem("scorers", registry.why_missing("pep_scorer", name))
    agents = services.agents.agent_descriptions()
    for at, variant in enumerate(options.variants):
        if (agent := variant.get("agent")) and agent not in agents:
            yield problem(f"variants[{at}].agent", f"there is no agent {agent!r}.{did_you_mean(agent, agents)}")
        try:
            if model := variant.get("model"):
                services.llm.provider_of(model)
        except ConfigError as error:
            yield problem(f"variants[{at}].model", str(error))


def require_sound(services: Services) -> None:
    if found := list(mistakes(services)):
        raise ConfigError(*found)


def _checked_variants(variants: list[Variant]) -> list[Variant]:
    import re

    taken = {ORIGINAL}
    for name, variant in ((each["name"], each) for each in variants):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            raise ValueError(f'{name[:80]!r} cannot be a name. Use up to 64 letters, digits, ".", "_" and "-".')
        if name in taken:
            raise ValueError(f"the name {name!r} is taken. Choose another.")
        if len(variant) == 1:
            raise ValueError(f"{name!r} changes nothing. Give it a model, a prompt_prefix or an agent.")
        taken.add(name)
    return variants


def section_type() -> Any:
    from pydantic import AfterValidator, Field
    from typing_extensions import TypedDict

    def about(name: str, description: str) -> About:
        default = Options._field_defaults[name]
        return About(description, default=list(default) if isinstance(default, tuple) else default)

    text = Field(min_length=1)
    Names = list[Annotated[str, text]]

    class ShadowVariant(TypedDict, total=False):
        name: Required[Annotated[str, About("Its name in listings, reports and exports.")]]
        model: Annotated[str, text, About("The replay's model. By default, that of `agent`, or else the turn's.")]
        prompt_prefix: Annotated[str, text, About("Text that goes before the system prompt.")]
        agent: Annotated[str, text, About("The replay's agent. By default, the turn's.")]

    class Shadow(TypedDict, total=False):
        enabled: Annotated[bool, about("enabled", "Capture real turns, and have the gateway replay them.")]
        capture_top_level_runs: Annotated[
            bool, about("capture_top_level_runs", "If false, nothing new is captured, while replays go on.")
        ]
        sample_rate: Annotated[
            float, Field(ge=0, le=1), about("sample_rate", "The share of eligible turns to capture.")
        ]
        retention_days: Annotated[
            int, Field(ge=1, le=36_500), about("retention_days", "How long captures and their scorecards are kept.")
        ]
        max_capture_bytes: Annotated[
            int, Field(ge=1, le=2**26), about("max_capture_bytes", "A turn that needs more is not replayable.")
        ]
        allow_repos: Annotated[Names, about("allow_repos", "If set, capture only in workspaces under these folders.")]
        deny_repos: Annotated[Names, about("deny_repos", "Capture nothing in workspaces under these folders.")]
        allow_sessions: Annotated[Names, about("allow_sessions", "If set, capture only chats whose ids start so.")]
        deny_sessions: Annotated[Names, about("deny_sessions", "Capture no chat whose id starts so.")]
        allow_task_classes: Annotated[
            Names, about("allow_task_classes", "If set, capture only these: coding, review, research, other, chat.")
        ]
        deny_task_classes: Annotated[Names, about("deny_task_classes", "Capture no turn of these task classes.")]
        scorers: Annotated[Names, about("scorers", "The `pep_scorer`s that mark each replay and its original.")]
        variants: Annotated[
            list[ShadowVariant], AfterValidator(_checked_variants), About("What each capture is replayed with.")
        ]

    return Shadow
