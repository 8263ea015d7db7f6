"""A configuration, the layers that it is made of, and the folders that go with it."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bos.config.layers import file_layer, merge_layers, runtime_layers, user_config_file, user_files
from bos.config.locating import (
    NO_WORKSPACE,
    PROJECT_FILES,
    Found,
    config_from_environment,
    find_workspace,
    folders_down,
    workspace_at,
)
from bos.config.trust import is_trusted
from bos.core.cache import digest
from bos.core.errors import ConfigError, did_you_mean
from bos.core.files import file_stem
from bos.core.folders import data_folder
from bos.core.sources import ConfigLayer, Sources
from bos.core.tables import value_at

StrPath = str | os.PathLike[str]

DATA_DIRECTORY = "options.data_directory"
_PRESETS = Path(__file__).with_name("presets")


class NoWorkspaceError(ConfigError):
    """Neither the folder, nor one above it, nor `BOS_CONFIG` has a configuration."""


def presets() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


class Recipe(NamedTuple):
    """All that it takes to read a workspace's layers again."""

    source: str | None
    """As for `-c`; or None to search from `start`."""
    start: str
    flags: Sequence[str] = ()
    """As for `--set`."""

    def load(self, vet: Callable[[Found], None] = lambda found: None) -> "Workspace":
        """`vet` sees what a search found before any of it is read, and raises to refuse it."""
        start = Path(self.start).resolve()
        recipe = self._replace(start=str(start))
        if self.source is None:
            return _discovered(recipe, vet)
        if os.path.isabs(self.source) and os.path.lexists(self.source):
            return _of_file(Path(self.source), recipe)
        if self.source not in presets():
            hint = did_you_mean(self.source, presets(), list_choices=False) or f" The presets: {', '.join(presets())}."
            raise ConfigError(f"{self.source!r} is neither a config file nor a preset.{hint}")
        main = file_layer("preset", _PRESETS / f"{self.source}.toml", _state_of_preset(self.source))
        return _layered(recipe, main, [], start)


class Workspace:
    """A configuration, as it was written. One that is made from a dict reads no other layer.

    `config_dir` holds the default folders of extensions, agents and skills. State goes to `bos_dir`, which is the
    same folder unless `options.data_directory` is set. Tools work in `workspace_dir`: the folder that holds `.bos`, or
    the current one if `bos_dir` has another name.
    """

    def __init__(
        self, config: Mapping[str, Any], bos_dir: StrPath = ".bos", *, workspace_dir: StrPath | None = None
    ) -> None:
        self.config_dir = self._default_bos_dir = Path(os.path.abspath(os.path.expanduser(bos_dir)))
        self.workspace_dir = Path(workspace_dir or (self.config_dir.parent if self.is_project else ".")).resolve()
        self.recipe: Recipe | None = None
        self.untrusted_files: list[Path] = []
        self.main = ConfigLayer("workspace", "config", config, self.config_dir)
        self._use([self.main])

    def _use(self, layers: Sequence[ConfigLayer]) -> None:
        self.layers = list(layers)
        """Lowest first."""
        self.config: dict[str, Any] = merge_layers(*(layer.table for layer in layers))
        self.sources = Sources(layers, self.main._replace(folder=self.config_dir))
        data = value_at(self.config, DATA_DIRECTORY.split("."))
        if data and self.sources.layer_of(DATA_DIRECTORY).kind == "user":
            advice = "would be shared by every workspace. Move it to a project's file, or set BOS_GLOBAL_DATA."
            raise ConfigError(self.sources.problem(DATA_DIRECTORY, advice))
        is_set = data and isinstance(data, str)
        self.bos_dir = Path(os.path.normpath(self.path(data, DATA_DIRECTORY))) if is_set else self._default_bos_dir

    def with_layers(self, layers: Sequence[ConfigLayer]) -> "Workspace":
        other = copy.copy(self)
        other._use(layers)
        return other

    def derive(
        self,
        workspace_dir: StrPath,
        bos_dir: StrPath,
        *,
        overrides: Mapping[str, Any] | None = None,
        without: Sequence[str] = (),
    ) -> "Workspace":
        """The same config, extensions, agents and skills, for tools that work elsewhere and state that goes elsewhere.

        The dotted keys in `without` are taken out of every layer, and `overrides` goes on top.
        """
        from bos.config.editing import with_value

        other = copy.copy(self)
        other.workspace_dir, other._default_bos_dir = Path(workspace_dir).resolve(), Path(bos_dir).resolve()
        other.recipe = None
        layers = list(self.layers)
        for names in (key.split(".") for key in (*without, DATA_DIRECTORY)):
            for at, layer in enumerate(layers):
                if value_at(layer.table, names) is not None:
                    layers[at] = layer._replace(table=with_value(layer.table, names, None))
        return other.with_layers([*layers, ConfigLayer("flag", "overrides", overrides or {}, self.config_dir)])

    @property
    def config_file(self) -> Path | None:
        return self.main.file

    @property
    def folders(self) -> dict[str, Path]:
        return {"workspace": self.workspace_dir, "workspace-config": self.config_dir, "workspace-data": self.bos_dir}

    @property
    def files(self) -> list[Path]:
        return [layer.file for layer in self.layers if layer.file]

    @property
    def possible_files(self) -> list[Path]:
        """Those that would be layers if they existed."""
        if not self.recipe:
            return []
        folders = folders_down(self.workspace_dir, Path(self.recipe.start)) if self.is_project else []
        return [*self.files, user_config_file(), *(folder / name for folder in folders for name in PROJECT_FILES)]

    @property
    def is_project(self) -> bool:
        return self.config_dir.name == ".bos"

    @property
    def is_preset(self) -> bool:
        return self.main.kind == "preset"

    @property
    def source(self) -> str:
        return self.main.source

    def path(self, written: str, key: str = "") -> Path:
        """A relative path starts at the file that gave it for `key`, and else at `config_dir`."""
        return self.sources.path(written, key)

    def file_to_edit(self, names: Sequence[str], *, for_user: bool = False) -> str:
        """The highest of the workspace's own files that has the key, and else its main one; or the user-wide file."""
        from bos.config.editing import layer_to_edit

        return layer_to_edit(self, names, for_user=for_user).source

    def save_value(self, file: StrPath, names: Sequence[str], value: Any) -> None:
        """Set a key, or for None remove it, in `file` and in `config`. Comments are kept; the value is not checked."""
        from bos.config.editing import save_value, with_value

        save_value(Path(file), names, value)
        self.config = with_value(self.config, names, value)

    @classmethod
    def from_file(cls, path: StrPath) -> "Workspace":
        return Recipe(os.path.abspath(path), ".").load()

    @classmethod
    def from_preset(cls, name: str) -> "Workspace":
        return Recipe(name, ".").load()

    @classmethod
    def from_discovery(cls, start: StrPath = ".") -> "Workspace":
        """The nearest workspace, or `BOS_CONFIG`. The caller vouches for it: only `boscli` asks about trust."""
        return Recipe(None, os.fspath(start)).load()


def default_bos_dir(recipe: Recipe) -> Path | None:
    """Where state goes unless the config says otherwise. No file is read."""
    if recipe.source in presets():
        return _state_of_preset(str(recipe.source))
    found = find_workspace(recipe.start)
    file = recipe.source or (found and found.config) or config_from_environment()
    if file:
        return Path(file).parent if os.path.isfile(file) else None
    return found and _state_of(found)


def _state_of_preset(name: str) -> Path:
    return data_folder() / "presets" / name


def _state_of(found: Found) -> Path:
    """With no `.bos` and its `.gitignore`, chats would end up in the project's repository."""
    return data_folder() / "workspaces" / f"{file_stem(found.root.name)[:40]}-{digest(str(found.root))[:12]}"


def _discovered(recipe: Recipe, vet: Callable[[Found], None]) -> Workspace:
    found, named = find_workspace(recipe.start), config_from_environment()
    if named and found and found.config and not found.config.samefile(named):
        raise ConfigError(
            f"Ambiguous config: this folder belongs to {found.config}, but BOS_CONFIG is {named}. "
            "Unset BOS_CONFIG, or choose one with -c."
        )
    if named:
        file = Path(os.path.abspath((found and found.config) or named))
        return _of_file(file, recipe._replace(source=str(file)))
    if not found:
        raise NoWorkspaceError(NO_WORKSPACE)
    vet(found)
    if found.config:
        return _layered(recipe, file_layer("workspace", found.config), found.project_files, found.root)
    first, *others = found.project_files
    return _layered(recipe, file_layer("project", first), others, found.root, found.root / ".bos", _state_of(found))


def _of_file(file: Path, recipe: Recipe) -> Workspace:
    main = file_layer("workspace", file)
    if file.parent.name != ".bos":
        return _layered(recipe, main, [], Path(recipe.start))
    found = workspace_at(file, Path(recipe.start))
    trusted = [each for each in found.project_files if is_trusted(found.owner(each))]
    workspace = _layered(recipe, main, trusted, found.root)
    workspace.untrusted_files = [each for each in found.project_files if each not in trusted]
    return workspace


def _layered(
    recipe: Recipe,
    main: ConfigLayer,
    project_files: Sequence[Path],
    root: Path,
    config_dir: Path | None = None,
    state: Path | None = None,
) -> Workspace:
    workspace = Workspace({}, config_dir or main.folder, workspace_dir=root)
    workspace.recipe, workspace.main, workspace._default_bos_dir = recipe, main, state or workspace.config_dir
    return workspace.with_layers(
        [
            *(file_layer("user", file) for file in user_files() if file != main.file),
            main,
            *(file_layer("project", file) for file in project_files),
            *runtime_layers(recipe.flags, Path(recipe.start)),
        ]
    )
