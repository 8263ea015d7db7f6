"""Which model a new project gets, and whether it answers."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bos.cli.console import reserved_stdout
from bos.cli.event_loop import run
from bos.cli.examining import examine
from bos.config import Workspace
from bos.config.workspace import Recipe
from bos.core import BosError, ConfigError, value_at
from bos.sdk import BosApp

T = TypeVar("T")

_PROBE_SECONDS = 30


class Suggestion(NamedTuple):
    model: str
    reason: str

    @property
    def is_complete(self) -> bool:
        """If not, it is only a prefix, since the provider names no model of its own."""
        return not self.model.endswith("/")


def local_model() -> str:
    model: str = Workspace.from_preset("local").main.table["agent"]["defaults"]["model"]
    return model


def is_local(model: str) -> bool:
    return model.partition("/")[0].lower() == local_model().partition("/")[0]


def is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def suggestions() -> list[Suggestion]:
    """The best first."""

    def read(app: BosApp) -> dict[str, dict[str, Any]]:
        return {name: provider.metadata for name, provider in app.registry.extensions("ep_provider").items()}

    found = {"BOS_MODEL": os.environ["BOS_MODEL"].strip()} if is_set("BOS_MODEL") else {}
    if isinstance(model := value_at(Workspace.from_preset("default").config, ["agent", "defaults", "model"]), str):
        found["your default model"] = model
    for name, metadata in sorted(_from_installed(read).items()):
        if is_set(variable := metadata.get("key_variable") or ""):
            found.setdefault(variable, f"{name}/{metadata.get('example_model') or ''}")
    choices = [Suggestion(model, f"{variable} is set") for variable, model in found.items()]
    choices.append(Suggestion(local_model(), "small, runs on this machine, needs no key"))
    return sorted(choices, key=lambda each: not each.is_complete)


def key_variable(model: str) -> str | None:
    """The variable that holds the key for `model`, if it needs one. Raises if that is no model string."""
    if not (model and model.isprintable()):
        raise ConfigError(f"{model!r} is not a model. Write it as <provider>/<model>.")

    def read(app: BosApp) -> dict[str, Any]:
        to = app.services.llm.route(model)
        has_own_key = to.profile and (not to.profile.inherits or "api_key" in to.profile.settings)
        return {} if has_own_key else to.provider.metadata

    metadata = _from_installed(read)
    return metadata.get("key_variable") if metadata.get("needs_key", True) else None


def _from_installed(read: Callable[[BosApp], T]) -> T:
    """No workspace takes part: one that is there may not be trusted."""

    async def look(app: BosApp) -> T:
        return read(app)

    with tempfile.TemporaryDirectory() as empty:
        return examine(Recipe("default", empty).load(), look)[0]


def probe(config_file: Path) -> str | None:
    """Make one short request as the workspace would. Returns why it failed, if it did."""

    async def main() -> None:
        async with BosApp(Workspace.from_file(config_file)) as app:
            model = app.workspace.config["agent"]["defaults"]["model"]
            messages = [{"role": "user", "content": "Reply with the one word: ready"}]
            await app.services.llm.complete(messages, model=model, max_retries=0, stall_timeout=_PROBE_SECONDS)

    try:
        with reserved_stdout():
            run(main())
    except BosError as error:
        return str(error)
    return None
