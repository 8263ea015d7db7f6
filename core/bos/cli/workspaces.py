"""The workspace that a command works on."""

import sys
from functools import partial
from pathlib import Path

import click

from bos.cli.options import config_flags, config_source
from bos.cli.output import print_warnings
from bos.config import NoWorkspaceError, Workspace
from bos.config.locating import NO_WORKSPACE, PROJECT_FILES, Found, config_from_environment, find_workspace, misnamed
from bos.config.trust import is_trusted, trust
from bos.config.workspace import Recipe, default_bos_dir
from bos.core import ConfigError, Finding, printable


def current_recipe() -> Recipe:
    return Recipe(config_source(), ".", config_flags())


def untrusted_folders() -> list[Path]:
    found = current_recipe().source is None and not config_from_environment() and find_workspace(".")
    return [folder for folder in found.folders_to_trust if not is_trusted(folder)] if found else []


def stand_in(error: ConfigError, broken: Workspace | None = None) -> Workspace:
    """One that has the state of the workspace that `error` is about, and none of its config or code."""
    folder = broken.bos_dir if broken else not untrusted_folders() and default_bos_dir(current_recipe())
    if not folder:
        raise error
    print_warnings([Finding(f"{error}\nGoing on without the config, from the files in {folder}.")])
    return Workspace({"options": {"data_directory": str(folder)}}, folder / "no-config")


def current_workspace(*, or_default_preset: bool = False, may_ask: bool = True) -> Workspace:
    recipe = current_recipe()
    try:
        return recipe.load(vet=partial(_require_trust, may_ask=may_ask))
    except NoWorkspaceError:
        if or_default_preset:
            return recipe._replace(source="default").load()
        raise NoWorkspaceError(f"{why_no_workspace(Path.cwd())} To use a preset instead, add `-c default`.") from None


def why_no_workspace(folder: Path) -> str:
    near_misses = misnamed(folder / name for name in (*PROJECT_FILES, ".bos/config.toml"))
    causes = (f"{found} is not read. Rename it to {meant.name}." for found, meant in near_misses)
    return " ".join([*causes, NO_WORKSPACE])


def _require_trust(found: Found, *, may_ask: bool) -> None:
    for folder in found.folders_to_trust:
        if is_trusted(folder):
            continue
        risk = f"The workspace {folder} is not trusted. Its config can run code and redirect your API keys."
        can_ask = may_ask and sys.stdin.isatty() and sys.stderr.isatty()
        if not (can_ask and click.confirm(f"{printable(risk)} Trust it?", err=True)):
            raise ConfigError(f"{risk} Read it, then run `boscli trust`; or go without it, with `-c default`.")
        trust(folder)
