"""Reading and explaining the configuration. All of it works on one that has mistakes, and masks secrets."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cached_property
from typing import Any

from bos.config.editing import with_value
from bos.config.layers import dotted, nested, parse_key
from bos.config.workspace import Workspace
from bos.core import REDACTED, ConfigError, did_you_mean
from bos.core.errors import nearest
from bos.core.extensions.index import Loading
from bos.core.tables import leaves, value_at
from bos.sdk.examined import ExaminedApp

_DEFAULT_MODEL = ["agent", "defaults", "model"]


class Settings:
    """Open it with `Settings.of(workspace)`."""

    def __init__(self, app: ExaminedApp) -> None:
        self._app = app
        self._workspace = app.workspace

    @classmethod
    @asynccontextmanager
    async def of(cls, workspace: Workspace) -> AsyncIterator["Settings"]:
        async with AsyncExitStack() as opened:
            with _unlogged():
                app = await opened.enter_async_context(ExaminedApp(workspace, Loading()))
            yield cls(app)

    @cached_property
    def mistakes(self) -> list[str]:
        findings = (*self._app.faults, *self._app.registry.findings)
        return [*(each.message for each in findings if each.fault), *self._late_mistakes()]

    def _late_mistakes(self) -> Iterator[str]:
        """Those that would show only in a turn."""
        services, problem = self._app.services, self._workspace.sources.problem
        models = [(profile.key, f"{name}/model") for name, profile in services.llm.catalog.profiles.items()]
        for names, value in leaves({key: self._app.config.get(key, {}) for key in ("agent", "agents")}):
            if names[2:] in (("model",), ("fallback_models",)):
                models += [(dotted(names), each) for each in (value if isinstance(value, list) else [value])]
        for key, model in models:
            try:
                services.llm.route(model)
            except ConfigError as error:
                yield str(error if error.problems[0].key else problem(key, str(error)))
        tools = services.registry.extensions("ep_tool")
        for name in services.registry.tables.get("ep_tool", {}).keys() - tools.keys():
            if meant := nearest(name, tools, 0.9):
                yield str(problem(f"exts.ep_tool.{name}", f"there is no such tool. Did you mean {meant!r}?"))

    def schema(self, *, with_exts: bool = True) -> dict[str, Any]:
        from bos.config.json_schema import config_schema

        return config_schema(self._app.registry, with_exts=with_exts)

    def values(self) -> dict[str, Any]:
        """Every value that a layer sets, by its dotted key."""
        return {dotted(names): value for names, value in leaves(self._masked(self._effective(), []))}

    def get(self, key: str) -> Any:
        """The value in force: a layer's, or else the default."""
        names = parse_key(key)
        if (value := value_at(self._effective(), names)) is not None:
            return self._masked(value, names)
        if (default := self._entry(names).get("default")) is not None:
            return default
        raise ConfigError(
            f"{dotted(names)} is not set, and has no default. Run: boscli config set {dotted(names)} VALUE"
        )

    def explain(self, key: str) -> dict[str, Any]:
        """What each layer says of the key, lowest first."""
        names = parse_key(key)
        given = [(each.kind, each.source, value_at(each.table, names)) for each in self._workspace.layers]
        if names == _DEFAULT_MODEL:
            above_the_users = sum(each.kind == "user" for each in self._workspace.layers)
            given.insert(above_the_users, ("environment", "BOS_MODEL", self._app.services.env.get("BOS_MODEL")))
        value = value_at(self._effective(), names)
        entry = self._entry(names, must_exist=value is None)
        layers = [
            {"layer": kind, "source": source, "value": self._masked(each, names)}
            for kind, source, each in [("default", "", entry.get("default")), *given]
        ]
        value = entry.get("default") if value is None else self._masked(value, names)
        return {"key": dotted(names), "description": entry.get("description", ""), "value": value, "layers": layers}

    def masker(self) -> Callable[[str], str]:
        """Hides, in the text of a config file, what `values` hides. It works after closing too."""
        secrets = self._app.services.secrets
        for layer in self._workspace.layers:
            for names, value in leaves(layer.table):
                if isinstance(value, str) and self._masked(value, names) == REDACTED:
                    secrets.add([value])
        return secrets.redact

    def _effective(self) -> dict[str, Any]:
        config, model = self._workspace.config, self._app.services.env.get("BOS_MODEL")
        if model and not self._app.faults and not value_at(self._app.config, _DEFAULT_MODEL):
            return with_value(config, _DEFAULT_MODEL, model)
        return config

    def _masked(self, value: Any, names: Sequence[str]) -> Any:
        if isinstance(value, Mapping):
            return {key: self._masked(item, [*names, key]) for key, item in value.items()}
        if isinstance(value, str) and any(f"{dotted(names)}: is not a known key" in each for each in self.mistakes):
            return REDACTED  # it may be a misspelt `password`
        return value_at(self._app.services.secrets.masked(nested(names, value)), names)

    def _entry(self, names: list[str], *, must_exist: bool = True) -> dict[str, Any]:
        from bos.config.json_schema import schema_at

        entry = self.schema(with_exts=names[0] == "exts")
        for name in names:
            if (inner := schema_at(entry, [name])) is None:
                if not must_exist or entry.get("additionalProperties") is True:
                    return {}
                hint = did_you_mean(name, entry.get("properties", ())) or " See: boscli config list"
                raise ConfigError(f"There is no key {dotted(names)[:200]!r}.{hint}")
            entry = inner
        return entry


@contextmanager
def _unlogged() -> Iterator[None]:
    """Warnings about a config that is only being tried would mislead; they are in `mistakes`."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    (logger := logging.getLogger("bos")).addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
