"""A provider's settings as the config has them, for whatever looks at a provider and asks no model."""

from typing import Any, NamedTuple

from bos.core import Services
from bos.exts.providers._endpoint import Vendor


class Written(NamedTuple):
    vendor: Vendor | None
    """None unless the provider is a native one."""
    settings: dict[str, Any]
    """Nothing in them is expanded."""
    keys: dict[str, str]
    """Each setting's dotted key."""


def written(services: Services, model: str) -> Written:
    route = services.llm.route(model)
    settings = services.registry.configured(route.provider)
    keys = {name: f"exts.ep_provider.{route.provider.name}.{name}" for name in settings}
    if profile := route.profile:
        settings = {**settings, **profile.settings, "profile": profile._asdict()}
        keys |= {name: f"{profile.key}.{name}" for name in profile.settings}
    return Written(Vendor.of(route.provider), settings, keys)
