"""Where a request goes, and with which key."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

from typing_extensions import TypedDict

from bos.core import ConfigError, Extension, ProviderError, Services

SECRET_NAME = re.compile("key|auth|token$|secret|password|cookie", re.IGNORECASE)


class Settings(TypedDict, total=False):
    """The `[exts.ep_provider.<name>]` table of a native provider."""

    base_url: str
    api_key: str
    api_key_env: str
    extra_headers: dict[str, str]
    extra_body: dict[str, Any]
    temperature: float
    max_output_tokens: int


class Profile(TypedDict):
    """The `[providers.<id>]` table that a request comes through. The kernel adds it to the settings."""

    name: str
    key: str
    settings: dict[str, Any]
    inherits: bool


class Vendor(NamedTuple):
    name: str
    base_url: str
    key_variable: str
    url_variable: str | None = None
    needs_key: bool = True
    example_model: str | None = None

    def registration(self) -> dict[str, Any]:
        """What `ep_provider` is told, so that `init` and `doctor` can learn of keys without importing a provider."""
        return {**self._asdict(), "yields_to": "litellm", "takes_profile": True}

    @classmethod
    def of(cls, provider: Extension) -> "Vendor | None":
        """None unless the provider is a native one."""
        if not provider.metadata.keys() >= set(cls._fields[1:]):
            return None
        return cls(provider.name, *(provider.metadata[field] for field in cls._fields[1:]))


class Address(NamedTuple):
    scheme: str
    host: str
    origin: str
    """Safe to show: it has no password, path or query."""
    base: str
    query: str


@dataclass(slots=True)
class Endpoint:
    """A vendor as one app has configured it."""

    vendor: Vendor
    address: Address
    is_custom: bool
    key: str = field(repr=False)
    settings: Settings = field(repr=False)

    def url(self, path: str) -> str:
        return f"{self.address.base}{path}{self.address.query}"

    def table(self, setting: str) -> str:
        """Where the config has, or should have, a setting."""
        profile = _profile_in(self.settings)
        if profile and (setting in profile["settings"] or not profile["inherits"]):
            return f"[{profile['key']}]"
        return f"[exts.ep_provider.{self.vendor.name}]"

    @property
    def key_variable(self) -> str:
        return self.settings.get("api_key_env") or self.vendor.key_variable

    @property
    def key_advice(self) -> str:
        profile = _profile_in(self.settings)
        if profile and (written := re.fullmatch(r"\$\{?(\w+)\}?", profile["settings"].get("api_key", ""))):
            return f"Check the key in {written[1]}."
        if not self.key_variable:
            return f"{'Check' if self.key else 'Set'} api_key in {self.table('api_key')}."
        if "api_key" in self.settings:
            return f"Check api_key in {self.table('api_key')}, which is used instead of {self.key_variable}."
        return f"Check the key in {self.key_variable}." if self.key else f"Set {self.key_variable} to your API key."

    @property
    def url_advice(self) -> str:
        if self.vendor.url_variable and "base_url" not in self.settings:
            return f"Check {self.vendor.url_variable}."
        return f"Check base_url in {self.table('base_url')}."

    @property
    def secrets(self) -> list[str]:
        headers = self.settings.get("extra_headers", {})
        values = [value.rpartition(" ")[2] for name, value in headers.items() if SECRET_NAME.search(name)]
        return [self.key, *values, urlsplit(self.address.base).password or "", self.address.query[1:]]


def locate(vendor: Vendor, services: Services, settings: Settings) -> Endpoint:
    if (profile := _profile_in(settings)) and not profile["inherits"]:  # the vendor's variables are not its own
        vendor = vendor._replace(name=profile["name"], key_variable="", url_variable=None)
    base_url = vendor.url_variable and services.env.get(vendor.url_variable)
    # A variable that turns out empty must not send the key elsewhere, nor bring in another key.
    address = parse_address(settings.get("base_url", base_url or vendor.base_url))
    official = parse_address(vendor.base_url)
    assert official
    endpoint = Endpoint(vendor, address or official, (address or official).origin != official.origin, "", settings)
    if address is None:
        raise ConfigError(
            f"The base URL for {vendor.name} is missing, or is not an http:// or https:// URL. {endpoint.url_advice}"
        )

    if (named := settings.get("api_key_env")) and not re.fullmatch(r"\w{1,64}", named):  # perhaps a key: not shown
        table = endpoint.table("api_key_env")
        raise ConfigError(f"api_key_env in {table} takes the name of a variable. For the key, use api_key.")
    endpoint.key = settings.get("api_key", services.env.get(endpoint.key_variable, "")).strip()
    if not endpoint.key and (named or (vendor.needs_key and not endpoint.is_custom)):
        raise ProviderError(f"There is no API key for {vendor.name}. {endpoint.key_advice}")
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise ProviderError(f"The API key for {vendor.name} has a character that no key has. {endpoint.key_advice}")
    return endpoint


def _profile_in(settings: Settings) -> Profile | None:
    return cast("Profile | None", settings.get("profile"))  # not a key of `Settings`, so that no config can set it


@functools.lru_cache(maxsize=64)
def parse_address(url: str) -> Address | None:
    try:
        parts = urlsplit(url.strip())
        _ = parts.port  # raises if it is not a port
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    base = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    return Address(parts.scheme, parts.hostname, origin, base, parts.query and f"?{parts.query}")
