"""The models that a configuration names."""

from typing import Any

from bos.core import Services
from bos.exts.providers.profiles import type_of


def list_models(services: Services) -> dict[str, Any]:
    """It holds no address, key or header, and expands nothing."""
    tables, aliases = services.sections.get("providers", {}), services.llm.catalog.aliases
    rows = {f"{name}/{row['id']}": row for name, table in tables.items() for row in table.get("models", ())}
    rows |= {model: {} for model in aliases.values() if model not in rows}
    return {
        "providers": [{"id": name, "type": type_of(services, name, table)} for name, table in tables.items()],
        "models": [
            {
                "model": model,
                **{key: row.get(key) for key in ("name", "context_window", "max_output_tokens")},
                "aliases": [alias for alias, real in aliases.items() if real == model],
            }
            for model, row in rows.items()
        ],
    }
