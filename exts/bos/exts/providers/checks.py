"""What `boscli doctor` checks of models, with no request and no command run."""

from collections.abc import Iterator, Sequence
from typing import cast

from bos.core import AgentSpec, BosError, Finding, Services, did_you_mean, hookimpl
from bos.exts.providers._endpoint import Settings, locate
from bos.exts.providers._written import written


@hookimpl
def bos_doctor_checks(services: Services, agents: Sequence[AgentSpec]) -> Iterator[Finding]:
    """A provider that no agent uses may lack its key: a user's own config lists them for every project."""
    catalog = services.llm.catalog
    in_use = [model for agent in agents for model in (agent.model, *agent.fallback_models) if model]
    findings: dict[str, Finding] = {}
    for model in dict.fromkeys([*in_use, *catalog.aliases, *(f"{name}/model" for name in catalog.profiles)]):
        is_fault = True
        try:
            services.llm.check_settings(model)
            is_fault = model in in_use
            _check_connection(services, model)
            if advice := _advice_on_prefix(services, model):
                findings.setdefault(advice, Finding(advice, fault=False))
        except BosError as error:
            findings.setdefault(str(error), Finding(str(error), is_fault))
    yield from findings.values()


def _check_connection(services: Services, model: str) -> None:
    vendor, settings, keys = written(services, model)
    for name, value in settings.get("extra_headers", {}).items():
        services.expand.now(value, f"{keys['extra_headers']}.{name}", run_commands=False)
    for name, stand_in in (("api_key", "key"), ("base_url", "http://localhost")):
        if isinstance(text := settings.get(name), str):
            expanded = services.expand.now(text, keys[name], run_commands=False)
            settings[name] = stand_in if "$(" in text else expanded
    if vendor:
        locate(vendor, services, cast(Settings, settings))


def _advice_on_prefix(services: Services, model: str) -> str | None:
    """A catch-all takes any prefix, a misspelt one too."""
    real = services.llm.resolve_model(model)
    prefix, provider = real.partition("/")[0], services.llm.provider_of(real)
    known = [*services.registry.names("ep_provider"), *services.llm.catalog.profiles]
    if "/" not in real or prefix.lower() in map(str.lower, known):
        return None
    hint = did_you_mean(prefix, services.llm.catalog.profiles, list_choices=False)
    return hint and f"There is no provider named {prefix!r}, so {provider.name} gets the model {real}.{hint}"
