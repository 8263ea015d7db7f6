"""Reading, explaining and changing the configuration. All of it works on one that has mistakes, and masks secrets."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bos.config.editing import FileEdit, layer_to_edit, save_value, with_layer, with_value
from bos.config.layers import dotted, nested, parse_key, parse_value
from bos.config.workspace import Workspace
from bos.core import REDACTED, ConfigError, did_you_mean
from bos.core.errors import nearest
from bos.core.extensions.index import Loading
from bos.core.secrets import is_secret_name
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
                raise ConfigError(f"{dotted(names)[:200]} is not a known key.{hint}")
            entry = inner
        return entry


async def change_setting(
    workspace: Workspace, key: str, value: Any, *, for_user: bool = False, typed: bool = False
) -> dict[str, Any]:
    """Save a value, unless that makes a new mistake; None removes the key. A `typed` one is read as TOML if it fits."""
    names = parse_key(key)
    layer = layer_to_edit(workspace, names, for_user=for_user)
    assert layer.file
    if value is None and value_at(layer.table, names) is None:
        raise ConfigError(f"{layer.source} does not set {dotted(names)}. See what does: boscli config explain {key}")
    if value == "" and not is_secret_name(names[-1]):
        raise ConfigError(f"An empty string sets nothing. To remove the key, run: boscli config unset {dotted(names)}")
    if value is not None and REDACTED in str(value):
        raise ConfigError(f"{REDACTED} stands for a hidden value. Give the real one.")
    async with Settings.of(workspace) as before:
        known = before.mistakes
    refusals = []
    for candidate in [parse_value(value), value] if typed else [value]:
        changed = layer._replace(table=with_value(layer.table, names, candidate))
        result = with_layer(workspace, changed)
        # A higher layer's value must not hide a wrong one, which another folder would meet.
        on_top = layer._replace(table=with_value({}, names, candidate))
        async with Settings.of(result.with_layers([*result.layers, on_top])) as after:
            about_it = f"{layer.source}: {dotted(names)}:" if candidate is not None else None
            new = [each for each in after.mistakes if each not in known or (about_it and each.startswith(about_it))]
        if not new:
            save_value(layer.file, names, candidate)
            higher = result.layers[result.layers.index(changed) + 1 :]
            winners = [each.source for each in higher if value_at(each.table, names) is not None]
            return {"key": dotted(names), "file": layer.source, "also_set_by": winners}
        refusals.append(new)
    if any(each.endswith("is required. Add it.") for each in refusals[0]):
        refusals[0].append(f"Set the whole table at once: boscli config set {dotted(names[:-1])} '{{a = 1, b = 2}}'")
    raise ConfigError(*refusals[0])


class SettingChange(NamedTuple):
    """Edits of the config that are checked, and not yet saved."""

    names: Sequence[str]
    """The key, as in `["agents", "main", "model"]`."""
    value: Any
    """None removes it."""
    file: str | None = None
    """One of the workspace's `files`. By default, the one that `change_setting` would choose."""


class Proposal(NamedTuple):
    """Changes that make no new mistake, and are not yet saved."""

    workspace: Workspace
    """As it would be."""
    changes: list[SettingChange]
    """Each with its `file`."""
    diff: str
    """Unified, with secrets masked."""
    edits: list[FileEdit]

    def save(self) -> None:
        """Refuses a file that has been edited since the proposal was made."""
        for edit in self.edits:
            edit.save()


async def propose_settings(workspace: Workspace, changes: Sequence[SettingChange]) -> Proposal:
    """Check several changes as one, so that they can be shown before they are saved."""
    from difflib import unified_diff

    result, placed = workspace, []
    for change in changes:
        named = (each for each in result.layers if each.file and str(each.file) == change.file)
        if not (layer := next(named, None) if change.file else layer_to_edit(result, change.names)):
            raise ConfigError(f"{change.file} is not part of this configuration. Run the command in its folder.")
        result = with_layer(result, layer._replace(table=with_value(layer.table, change.names, change.value)))
        placed.append(change._replace(file=str(layer.file)))
    async with Settings.of(workspace) as before:
        known = before.mistakes
    async with Settings.of(result) as after:
        if new := [each for each in after.mistakes if each not in known]:
            raise ConfigError(*new)
        secrets = after._app.services.secrets
    edits = [
        FileEdit.of(Path(file), [(each.names, each.value) for each in placed if each.file == file])
        for file in dict.fromkeys(str(each.file) for each in placed)
    ]
    secrets.add_configured([layer.table for layer in workspace.layers], {})
    lines = (
        line
        for file, old_text, new_text in edits
        for line in unified_diff(
            secrets.redact(secrets.redact_known(old_text)).splitlines(),
            secrets.redact(secrets.redact_known(new_text)).splitlines(),
            fromfile=str(file),
            tofile=str(file),
            n=2,
            lineterm="",
        )
    )
    return Proposal(result, placed, "\n".join(lines), edits)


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
