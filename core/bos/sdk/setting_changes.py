"""Changes the configuration, unless that makes a new mistake."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bos.config.editing import FileEdit, layer_to_edit, save_value, with_layer, with_value
from bos.config.layers import dotted, parse_key, parse_value
from bos.config.workspace import Workspace
from bos.core import REDACTED, ConfigError
from bos.core.secrets import is_secret_name
from bos.core.tables import value_at
from bos.sdk.settings import Settings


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
    """One key to set or remove."""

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
        """Saves nothing if one of the files has been edited since the proposal was made."""
        for edit in self.edits:
            edit.require_unedited()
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
        known, mask_old = before.mistakes, before.masker()
    async with Settings.of(result) as after:
        if new := [each for each in after.mistakes if each not in known]:
            raise ConfigError(*new)
        mask_new = after.masker()
    edits = [
        FileEdit.of(Path(file), [(each.names, each.value) for each in placed if each.file == file])
        for file in dict.fromkeys(str(each.file) for each in placed)
    ]
    lines: list[str] = []
    for edit in edits:
        old_lines, new_lines = (mask_old(mask_new(text)).splitlines() for text in (edit.old, edit.new))
        lines += unified_diff(old_lines, new_lines, str(edit.file), str(edit.file), n=2, lineterm="")
    return Proposal(result, placed, "\n".join(lines), edits)
