"""From a model string to a provider."""

from collections.abc import Mapping
from typing import NamedTuple

from bos.core.errors import ConfigError, did_you_mean, nearest
from bos.core.extensions.modules import Extension
from bos.core.extensions.registry import Registry
from bos.core.models.catalog import Catalog, Limits, Profile

_NO_MODEL = """No model is configured. Choose one of:
  export BOS_MODEL=openai/gpt-5.5    any provider/model, with its key in the environment
  model = "openai/gpt-5.5"           the same, under [agent.defaults] in the config
  boscli -c local ...                a small model on this machine, with no key"""

_LIKE_AN_ALIAS = 0.75  # less alike, a bare name is left to the catch-all, which knows many


class NoModelError(ConfigError):
    pass


class Route(NamedTuple):
    provider: Extension
    model: str
    """The name that the provider is given."""
    profile: Profile | None = None
    limits: Limits = Limits()

    @property
    def identity(self) -> str:
        return f"{self.provider.name}/{self.model}"


def default_model(registry: Registry, env: Mapping[str, str]) -> str:
    """The model of an agent that names none."""
    if model := env.get("BOS_MODEL", "").strip():
        return model
    tables = registry.tables.get("ep_provider", {})
    providers = [name for name in registry.names("ep_provider") if tables.get(name, {}).get("model")]
    if len(providers) > 1:
        message = f"{' and '.join(providers)} each set `model`. Choose with `model` in [agent.defaults], or BOS_MODEL."
        raise ConfigError(registry.sources.problem("exts.ep_provider", message))
    if not providers:
        raise NoModelError(_NO_MODEL)
    return providers[0]


def route(registry: Registry, model: str, catalog: Catalog | None = None) -> Route:
    catalog = catalog or Catalog()
    real = catalog.aliases.get(model.strip(), model)
    try:
        found = _through_profile(registry, real, catalog) or _direct(registry, real, catalog)
    except ConfigError as error:
        if real is model:
            raise
        raise ConfigError(registry.sources.problem(f"models.{model.strip()}", str(error))) from None
    # Under the second name if a catch-all serves it.
    limits = catalog.limits.get(found.identity) or catalog.limits.get(real.strip())
    return found._replace(limits=limits) if limits else found


def _through_profile(registry: Registry, model: str, catalog: Catalog) -> Route | None:
    prefix, _, name = model.strip().partition("/")
    profile = catalog.profiles.get(prefix) or catalog.profiles.get(prefix.lower())
    if profile is None:
        return None
    providers = registry.extensions("ep_provider")
    installed = catalog.types.get(profile.provider, profile.provider)
    provider = providers.get(installed)
    if provider is None:
        why = f"there is no type {installed!r}.{did_you_mean(installed, [*providers, *catalog.types])}"
        if registry.knows("ep_provider", installed):
            why = registry.why_missing("ep_provider", installed)
        raise ConfigError(registry.sources.problem(f"{profile.key}.type", why))
    provider = catalog.serving(profile, provider)
    if name := name or registry.table_of(provider).get("model", ""):
        return Route(provider, name, profile)
    raise ConfigError(f"Model {model!r} names only a provider. Write it as {profile.name}/<model>.")


def _direct(registry: Registry, model: str, catalog: Catalog) -> Route:
    prefix, _, name = model.strip().partition("/")
    providers = registry.extensions("ep_provider")
    provider = providers.get(prefix) or providers.get(prefix.lower())
    if provider is None:
        if not name and (alias := nearest(prefix, catalog.aliases, _LIKE_AN_ALIAS)):
            raise ConfigError(f"Model {model!r} is no alias, and names no provider. Did you mean {alias!r}?")
        catch_alls = [each for each in providers.values() if each.metadata.get("fallback")]
        catch_all = max(catch_alls, key=lambda each: (each.origin.rank, each.name), default=None)
        problem = catch_all.why_unusable() if catch_all else None
        is_known = registry.knows("ep_provider", prefix)
        if catch_all and not (problem or is_known):
            return Route(catch_all, model)
        why = registry.why_missing("ep_provider", prefix) if name or is_known else "write it as provider/model."
        if name and not is_known and nearest(prefix, [*providers, *catalog.profiles]) in catalog.profiles:
            why = f"there is no provider named {prefix!r}.{did_you_mean(prefix, catalog.profiles)}"
        elif not (name or is_known) and catalog.aliases:
            why = f"write it as provider/model, or as an alias.{did_you_mean(prefix, catalog.aliases)}"
        raise ConfigError(f"Model {model!r}: {why}{f' For other providers, {problem}' if problem else ''}")
    # Settings meant for the catch-all, such as a proxy's address, must not be bypassed by a native provider.
    other = providers.get(provider.metadata.get("yields_to", ""))
    if other and registry.table_of(other) and not registry.table_of(provider):
        return Route(other, model)
    if name := name or registry.table_of(provider).get("model", ""):
        return Route(provider, name)
    raise ConfigError(f"Model {model!r} names only a provider. Write it as {provider.name}/<model>.")
