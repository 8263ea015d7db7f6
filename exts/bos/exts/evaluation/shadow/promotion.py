"""Writes a variant into the config, and takes it out again."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypedDict, cast

from bos.core import BosError, ConfigError, JsonlFile, check_format, leaves, value_at
from bos.exts.evaluation.shadow.formats import VERSION, Variant
from bos.exts.evaluation.shadow.options import require_sound, variant_named
from bos.exts.evaluation.shadow.storage import Store
from bos.sdk import BosApp, Proposal, SettingChange, Workspace, propose_settings

Confirm = Callable[[str], object]
"""Shown the diff. It raises to leave everything as it is."""


class _Key(TypedDict):
    file: str
    names: list[str]
    old: Any
    new: Any
    existed: int
    """How many of `names` the file had. The tables after those were made for this key."""


class _Promotion(TypedDict):
    v: int
    variant: str
    created_at: float
    keys: list[_Key]


def _record(app: BosApp) -> JsonlFile[_Promotion]:
    path = Store(app.services).folder / "promotions.jsonl"

    def promotion(line: dict[str, Any]) -> _Promotion | None:
        check_format(line, path, VERSION)
        return cast(_Promotion, line) if line.get("v") == VERSION else None

    return JsonlFile(path, promotion)


def _table_of(workspace: Workspace, file: str | None) -> Mapping[str, Any]:
    return next((layer.table for layer in workspace.layers if str(layer.file) == file), {})


async def promote(app: BosApp, name: str, confirm: Confirm, agent: str | None = None) -> None:
    """Make `agent`, or else the default one, run as the variant's replays did."""
    variant = variant_named(app.services, name)
    require_sound(app.services)
    if agent and variant.get("agent", agent) != agent:
        raise ConfigError(f"{name} runs the agent {variant['agent']!r}, not {agent!r}. Leave out --agent.")
    if await _runs_as(app, agent, variant):
        raise BosError(f"The config already has the settings of {name}. There is nothing to promote.")
    proposal = await _proposal(app, variant, agent)
    confirm(proposal.diff)
    keys = []
    for names, value, file in proposal.changes:
        table = _table_of(app.workspace, file)
        existed = sum(value_at(table, names[: end + 1]) is not None for end in range(len(names)))
        keys.append(_Key(file=str(file), names=list(names), old=value_at(table, names), new=value, existed=existed))
    async with (record := _record(app)).lock():
        earlier = await record.read()
        record.append([_Promotion(v=VERSION, variant=name, created_at=time.time(), keys=keys)])
        try:
            proposal.save()
        except BosError:
            await record.replace(earlier)
            raise


async def _runs_as(app: BosApp, agent: str | None, variant: Variant) -> bool:
    spec, _ = await app.agent(agent).prepare()
    has = {"name": variant["name"], "agent": spec.name, "model": spec.model, "prompt_prefix": spec.prompt_prefix}
    return all(has[key] == value for key, value in variant.items())


async def _proposal(app: BosApp, variant: Variant, agent: str | None) -> Proposal:
    """In the first place where the settings take effect. An agent's file or an actor may hide the agent's table."""
    settings = {key: value for key, value in variant.items() if key in ("model", "prompt_prefix")}
    current, _ = await app.agent(agent).prepare()
    places = []
    if variant.get("agent", current.name) == current.name:
        places.append([SettingChange(["agents", current.name, key], value) for key, value in settings.items()])
    if not agent:
        actor, (wanted, _) = ["runtime", "actors", app.main_actor], await app.agent(variant.get("agent")).prepare()
        if not value_at(app.config, actor):  # an actor would otherwise bring its own identity, and so other memories
            settings["agent_name"] = wanted.agent_name
        overrides = [SettingChange([*actor, "agent_cfg", key], value) for key, value in settings.items()]
        is_set = value_at(app.config, [*actor, "agent"]) == wanted.name
        places.append(overrides if is_set else [SettingChange([*actor, "agent"], wanted.name), *overrides])
    for changes in places:
        proposal = await propose_settings(app.workspace, changes)
        async with app.derive(proposal.workspace) as trial:
            if await _runs_as(trial, agent, variant):
                return proposal
    raise ConfigError(
        f"Nothing was changed, since an agent's own file, --set or a BOS__ variable would override the settings of "
        f"{variant['name']}. Remove that, or set them there."
    )


async def roll_back(app: BosApp, confirm: Confirm) -> str:
    """Reverse the latest promotion, and return its variant's name."""
    async with (record := _record(app)).lock():
        if not (promotions := await record.read()):
            raise BosError("There is no promotion to roll back. Make one with: boscli eval shadow promote VARIANT")
        latest, workspace = promotions[-1], app.workspace
        for key in latest["keys"]:
            now = value_at(_table_of(workspace, key["file"]), key["names"])
            if now != key["new"]:
                raise BosError(
                    f"Nothing was rolled back: {'.'.join(key['names'])} in {key['file']} has changed since "
                    f"{latest['variant']} was promoted. Set it to {key['new']!r} again first, or edit the file by hand."
                )
        proposal = await propose_settings(workspace, list(_reversal(workspace, latest["keys"])))
        confirm(proposal.diff)
        proposal.save()
        await record.replace(promotions[:-1])
    return latest["variant"]


def _reversal(workspace: Workspace, keys: list[_Key]) -> Iterator[SettingChange]:
    """A table that the promotion made goes too, unless something else has been put in it."""
    removed = []
    for key in keys:
        file, names, table = key["file"], key["names"], _table_of(workspace, key["file"])
        if key["old"] is not None:
            yield SettingChange(names, key["old"], file)
            continue
        own = [each["names"] for each in keys if each["file"] == file]
        made = (names[:end] for end in range(key["existed"] + 1, len(names)))
        unused = (top for top in made if all([*top, *rest] in own for rest, _ in leaves(value_at(table, top))))
        if (change := SettingChange(next(unused, names), None, file)) not in removed:
            removed.append(change)
            yield change
