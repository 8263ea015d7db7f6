"""The configured arguments of a request to a provider."""

from typing import Any

from bos.core.errors import ConfigError
from bos.core.extensions.registry import Registry
from bos.core.extensions.signatures import Signature
from bos.core.models.catalog import Profile
from bos.core.models.routing import Route
from bos.core.models.window import room_for_answer
from bos.core.secrets import is_secret_name


async def arguments(registry: Registry, to: Route) -> dict[str, Any]:
    _, signature, values = await registry.bound(to.provider)
    if profile := to.profile:
        check_profile(registry, profile, signature)
        values = {**values, **profile.settings, **await _connection(registry, profile)}
        if to.provider.metadata.get("takes_profile"):
            values["profile"] = profile._asdict()
    if any(to.limits) and signature.accepts("max_output_tokens"):
        limit, window = answer_limit(registry, to), to.limits.context_window
        if window and not limit and to.provider.metadata.get("needs_output_limit"):  # its default may not fit
            limit = room_for_answer(window, None)
        if limit:
            values = {**values, "max_output_tokens": limit}
    return values


def answer_limit(registry: Registry, to: Route) -> int | None:
    """The `max_output_tokens` that is configured nearest to the model."""
    table = {**registry.table_of(to.provider), **(to.profile.settings if to.profile else {})}
    return to.limits.max_output_tokens or table.get("max_output_tokens")


def check_profile(registry: Registry, profile: Profile, signature: Signature) -> None:
    if not (profile.inherits or "api_key" in signature.parameters):
        why = f"{profile.provider} has no `api_key` setting, so it could send another provider's key. Choose another."
        raise ConfigError(registry.sources.problem(f"{profile.key}.type", why))
    for name in profile.settings:
        if not signature.accepts(name):
            why = f"does not apply to the type {profile.provider}. Remove it."
            raise ConfigError(registry.sources.problem(f"{profile.key}.{name}", why))


async def _connection(registry: Registry, profile: Profile) -> dict[str, Any]:
    """Its address, key and headers, expanded."""

    async def expanded(value: Any, name: str, table: str) -> Any:
        if isinstance(value, dict):
            return {each: await expanded(item, each, f"{table}.{name}") for each, item in value.items()}
        return await registry.expander(value, f"{table}.{name}", secret=is_secret_name(name))

    names = (name for name in ("base_url", "api_key", "extra_headers") if name in profile.settings)
    return {name: await expanded(profile.settings[name], name, profile.key) for name in names}
