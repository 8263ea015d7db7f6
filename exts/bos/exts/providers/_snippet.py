"""What to add to the config for the models that a server has."""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit

from bos.exts.providers._discovery import Discovered
from bos.exts.providers.profiles import COMPATIBLE


def snippet(found: Discovered, name: str, configured: Mapping[str, Any] | None, *, is_built_in: bool) -> str:
    """Only what `configured`, the provider's table, lacks; and never a key. `is_built_in` spares the address."""
    listed = {row["id"] for row in (configured or {}).get("models", ())}
    rows = [
        {"id": model.id} | ({"context_window": model.context_window} if model.context_window else {})
        for model in found.models
        if model.chats and model.id not in listed
    ]
    if not rows:
        return ""
    table: dict[str, Any] = {}
    if configured is None and not is_built_in:
        address = found.endpoint.address
        path = address.base.partition("://")[2].partition("/")
        table = {"type": COMPATIBLE, "base_url": f"{address.origin}{path[1]}{path[2]}".replace("$", "$$")}
        if found.endpoint.key:
            table["api_key"] = f"${{{re.sub('^(?=[0-9])|-', '_', name).upper()}_API_KEY}}"
    return tomlkit.dumps({"providers": {name: {**table, "models": rows}}})
