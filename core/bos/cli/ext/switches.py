"""Edits `disabled_extensions`. It imports no extension, so it works whatever one does at import."""

from itertools import chain
from pathlib import Path

from bos.cli.examining import examine
from bos.cli.output import print_text
from bos.cli.workspaces import current_workspace
from bos.config import Workspace
from bos.config.editing import own_layers, save_value
from bos.config.layers import read_table, user_config_file
from bos.core import ConfigError, Problem, did_you_mean
from bos.core.extensions.installed import canonical_name
from bos.sdk.examined import ExaminedApp


def disable(names: tuple[str, ...], for_user: bool) -> dict[str, object]:
    workspace = Workspace.from_preset("default") if for_user else current_workspace(or_default_preset=True)
    file = _files(workspace)[0]
    modules, extensions = examine(workspace, _known_names, may_import=False)[0]
    known = {canonical_name(name): name for name in (*extensions, *modules)}
    if any(canonical_name(name) not in known for name in names):
        # Not a package or a file, nor in the index: only the imports can tell, and they run in a child process.
        known |= {canonical_name(name): name for name in examine(workspace, _known_names)[0][1]}
    for name in names:
        if canonical_name(name) not in known:
            hint = did_you_mean(name, known.values(), list_choices=False)
            advice = "--global is for installed packages." if for_user else "See `boscli ext list`."
            raise ConfigError(f"There is no package, file or extension {name!r}.{hint} {advice}")
    chosen = [known[canonical_name(name)] for name in names]
    _write(file, list(dict.fromkeys([*_read(file), *chosen])))
    print_text(f"Disabled {', '.join(chosen)} in {file}")
    return {"disabled": chosen, "files": [file]}


def enable(names: tuple[str, ...], for_user: bool) -> dict[str, object]:
    files = [user_config_file()] if for_user else _files(current_workspace(or_default_preset=True))
    lists = {file: _read(file) for file in files}
    disabled = [entry for entries in lists.values() for entry in entries]

    def meant(entry: str, name: str) -> bool:
        return canonical_name(name) in map(canonical_name, (entry, *entry.split(":")))

    for name in names:
        if not any(meant(entry, name) for entry in disabled):
            raise ConfigError(f"{name!r} is not disabled.{did_you_mean(name, disabled) or ' Nothing is.'}")
    changed = {}
    for file, entries in lists.items():
        if removed := [entry for entry in entries if any(meant(entry, name) for name in names)]:
            _write(file, [entry for entry in entries if entry not in removed])
            print_text(f"Enabled {', '.join(removed)} in {file}")
            changed[file] = removed
    return {"enabled": list(dict.fromkeys(chain(*changed.values()))), "files": list(changed)}


def _files(workspace: Workspace) -> list[Path]:
    return [*(layer.file for layer in own_layers(workspace) if layer.file), user_config_file()]


async def _known_names(app: ExaminedApp) -> tuple[list[str], list[str]]:
    registry = app.registry
    modules = [name for state in registry.modules for name in (state.module.name, state.module.origin.short_name)]
    modules += [entry.distribution for entry in registry.entry_points]  # some have only skills
    extensions = registry.everything()
    return modules, [name for each in extensions for name in (each.name, f"{each.origin.short_name}:{each.name}")]


def _read(file: Path) -> list[str]:
    match read_table(file).get("platform", {}) if file.exists() else {}:
        case {"disabled_extensions": list(names)}:
            return [str(name) for name in names]
        case dict() as platform if "disabled_extensions" not in platform:
            return []
    raise ConfigError(Problem(str(file), "platform.disabled_extensions", "should be a list. Correct it."))


def _write(file: Path, names: list[str]) -> None:
    save_value(file, ["platform", "disabled_extensions"], names or None)
