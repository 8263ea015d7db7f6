"""`[providers.<id>]` and `[models.<alias>]`."""

from collections.abc import Mapping
from typing import Any

from bos.core import Request, Services, Usage, hookimpl

COMPATIBLE = "openai-compat"
ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from bos.exts.providers._sections import SECTIONS

    return SECTIONS


@hookimpl
def bos_register_extensions(services: Services) -> None:
    services.llm.catalog.types[COMPATIBLE] = "openai"
    for name, table in services.sections.get("providers", {}).items():
        _add_provider(services, name, table)
    for alias, table in services.sections.get("models", {}).items():
        services.llm.catalog.aliases[alias] = f"{table['provider']}/{table['model']}"
    _price_as_their_vendors(services)


def type_of(services: Services, name: str, table: Mapping[str, Any]) -> str:
    kind: str = table.get("type", name if services.registry.knows("ep_provider", name) else COMPATIBLE)
    return kind


def _add_provider(services: Services, name: str, table: Mapping[str, Any]) -> None:
    registry, catalog, key = services.registry, services.llm.catalog, f"providers.{name}"
    kind = type_of(services, name, table)
    settings = {each: value for each, value in table.items() if each not in ("type", "models")}
    inherits = kind == name and "base_url" not in table
    if kind == COMPATIBLE:
        settings.setdefault("base_url", "")  # an error when it is used, and never OpenAI's address
    if settings or not inherits:
        catalog.add_profile(name, kind, settings, key=key, inherits=inherits)
    if not inherits and registry.tables.get("ep_provider", {}).get(name):
        why = f"is ignored, because [{key}] defines that provider. Move its settings there."
        registry.warn(str(registry.sources.problem(f"exts.ep_provider.{name}", why)))
    for row in table.get("models", ()):
        catalog.add_model(
            f"{name}/{row['id']}",
            context_window=row.get("context_window"),
            max_output_tokens=row.get("max_output_tokens"),
        )


def _price_as_their_vendors(services: Services) -> None:
    """A profile at its vendor's own address, such as a second account, costs what the vendor asks."""
    profiles = services.llm.catalog.profiles
    vendors = {n: each.provider for n, each in profiles.items() if not (each.inherits or "base_url" in each.settings)}
    if vendors := {name: vendor for name, vendor in vendors.items() if vendor not in vendors}:

        @hookimpl
        def bos_price(model: str, usage: Usage) -> float | None:
            prefix, _, name = model.partition("/")
            return services.cost([Request(f"{vendors[prefix]}/{name}", usage)]) if prefix in vendors else None
