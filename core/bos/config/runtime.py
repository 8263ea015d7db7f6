"""The rules of `[runtime]` that span several keys."""

from collections.abc import Mapping
from typing import Any

from bos.config.agents import AgentCatalog
from bos.config.checking import Checker
from bos.core.errors import did_you_mean
from bos.core.extensions.registry import Registry
from bos.core.extensions.signatures import signature_of
from bos.core.validation import Location, key_path

DEFAULT_KEY_VARIABLE = "BOS_GATEWAY_API_KEY"
KEY_FILE = "gateway.key"
GATEWAY_DEFAULTS: Mapping[str, Any] = {
    "host": "127.0.0.1",
    "port": 0,
    "api_key_env": DEFAULT_KEY_VARIABLE,
    "upload_dir": "uploads/http",
    "max_upload_bytes": 20 * 2**20,
}
ACTOR_DEFAULTS: Mapping[str, Any] = {"restart_on_error": True, "max_restarts": 5}
MENTION_PREFIX = "@"


def gateway_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    return {**GATEWAY_DEFAULTS, **config.get("runtime", {}).get("gateway", {})}


def key_variable(config: Mapping[str, Any]) -> str:
    name: str = gateway_settings(config)["api_key_env"]
    return name


def main_actor(runtime: Mapping[str, Any]) -> str | None:
    actors = list(runtime.get("actors", ()))
    name: str | None = runtime.get("main_actor", actors[0] if len(actors) == 1 else "main" if actors else None)
    return name


def check_runtime(runtime: Mapping[str, Any], agents: AgentCatalog, registry: Registry, checker: Checker) -> None:
    actors = runtime.get("actors", {})

    def require_actor(location: Location, name: str | None) -> None:
        if name is None:
            checker.add(location, "no actor is defined. Add [runtime.actors.main].")
        elif name not in actors:
            hint = did_you_mean(name, actors) or f" Add [runtime.actors.{name}]."
            checker.add(location, f"there is no actor {name!r}.{hint}")

    if main := main_actor(runtime):
        require_actor(("runtime", "main_actor"), main)
    for name, actor in actors.items():
        if "agent" in actor and (problem := agents.why_missing(actor["agent"])):
            checker.add(("runtime", "actors", name, "agent"), problem)
    channel_ids = set()
    for position, channel in enumerate(runtime.get("channels", ())):
        location = ("runtime", "channels", position)
        kind, channel_id = channel.get("type"), channel.get("channel_id")
        if kind == "HttpChannel":
            checker.add((*location, "type"), "HttpChannel is part of the gateway. Configure it in [runtime.gateway].")
        elif kind and kind not in registry.extensions("ep_channel"):
            checker.add((*location, "type"), registry.why_missing("ep_channel", kind))
        if channel_id and channel_id in channel_ids:
            checker.add((*location, "channel_id"), f"{channel_id!r} is used twice. Give each channel its own.")
        channel_ids.add(channel_id)
        if "target_actor" in channel or not main:
            require_actor((*location, "target_actor"), channel.get("target_actor"))


async def channel_arguments(registry: Registry, position: int, channel: Mapping[str, Any]) -> dict[str, Any]:
    """A channel's `settings` are its keyword arguments; or one argument, if it has a parameter of that name."""
    extension = registry.get("ep_channel", channel["type"])
    location: Location = ("runtime", "channels", position)
    parameters = signature_of(extension.load().target).parameters
    table = channel.get("settings", {})
    table, location = ({"settings": table}, location) if "settings" in parameters else (table, (*location, "settings"))
    arguments = await registry.expander.in_settings(registry.settings(extension, table, location), key_path(location))
    identity = ("channel_id", "target_actor", "display_name")
    return {**{key: channel.get(key) for key in identity if key in parameters}, **arguments}
