"""The providers, models and aliases that an app's configuration names. An extension fills it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from bos.core.extensions.modules import Extension
from bos.core.extensions.points import Declaration


class Profile(NamedTuple):
    """An installed provider, under a prefix and with settings that the config gives."""

    name: str
    provider: str
    settings: Mapping[str, Any]
    key: str
    """Where the config has the settings."""
    inherits: bool
    """Whether it only adds to the provider of the same name, whose `[exts]` table then applies too."""


class Limits(NamedTuple):
    context_window: int | None = None
    max_output_tokens: int | None = None


class Catalog:
    def __init__(self) -> None:
        self.profiles: dict[str, Profile] = {}
        self.aliases: dict[str, str] = {}
        """A name with no slash, to the model string that it stands for."""
        self.limits: dict[str, Limits] = {}
        self.types: dict[str, str] = {}
        """Other names by which a profile may choose an installed provider."""
        self._copies: dict[str, Extension] = {}

    def add_profile(self, name: str, provider: str, settings: Mapping[str, Any], *, key: str, inherits: bool) -> None:
        self.profiles[name] = Profile(name, provider, settings, key, inherits)

    def add_model(self, model: str, *, context_window: int | None, max_output_tokens: int | None) -> None:
        self.limits[model] = Limits(context_window, max_output_tokens)

    def serving(self, profile: Profile, provider: Extension) -> Extension:
        """Unless the profile inherits, a copy that is at no extension point, so that no `[exts]` table reaches it."""
        if profile.inherits:
            return provider

        def load() -> Declaration:
            declaration = provider.load()
            # With no key at all, the provider would look for its vendor's.
            return dataclasses.replace(
                declaration, defaults={**declaration.defaults, "api_key": "", **profile.settings}
            )

        if profile.name not in self._copies:
            self._copies[profile.name] = dataclasses.replace(provider, point="provider", name=profile.name, load=load)
        return self._copies[profile.name]
