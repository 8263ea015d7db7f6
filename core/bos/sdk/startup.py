"""From a workspace to running services, with every mistake reported at once."""

import os
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bos.config.agent_files import DEFAULT_AGENT_DIRS, read_agent_files
from bos.config.agents import AgentCatalog, Layer
from bos.config.checking import CORE_SECTIONS, Checker
from bos.config.locating import PROJECT_FILES, is_repository, misnamed
from bos.config.references import check_exts, check_harness, check_sections
from bos.config.runtime import check_runtime
from bos.config.variables import apply_variables, envfiles
from bos.config.workspace import DATA_DIRECTORY, Workspace
from bos.core import config_folder, value_at, write_atomically
from bos.core.approval import Approver
from bos.core.environment import Environment
from bos.core.extensions.discovery import DEFAULT_ENTRIES, discover
from bos.core.extensions.index import Loading
from bos.core.extensions.installed import scan_installed
from bos.core.extensions.registry import Registry
from bos.core.extensions.stamps import listing
from bos.core.services import Services

STATE_GITIGNORE = """\
# Keys, chats and whatever else BOS or a plugin stores here stay out of git. List what belongs in it.
/*
!/config.toml
!/config.schema.json
!/agents/
!/extensions/
!/skills/
!/templates/
!/tests/
.env
__pycache__/
.*_cache/
"""
"""It ignores itself too, so that a run adds nothing to `git status`."""


class Started(NamedTuple):
    config: dict[str, Any]
    services: Services
    agents: AgentCatalog


def _looked_for(workspace: Workspace, possible_files: list[Path]) -> list[Path]:
    """With a preset too, since a misnamed config is why no workspace was found."""
    if not workspace.recipe:
        return []
    here = Path(workspace.recipe.start)
    authored = ("config.toml", "agents", "extensions", "skills") if workspace.is_project else ()
    return [
        *possible_files,
        *(here / name for name in (*PROJECT_FILES, ".bos/config.toml")),
        *(workspace.config_dir / name for name in authored),
        config_folder() / "bos.json",
    ]


def start(
    workspace: Workspace, approve: Approver | None, cleanup: AsyncExitStack, checker: Checker, loading: Loading
) -> Started:
    """Mistakes go to `checker`, and what is valid is used."""
    installed = scan_installed()
    config = checker.valid_part({k: v for k, v in workspace.config.items() if k in CORE_SECTIONS}, "Config")
    platform = config.get("platform", {})
    registry = Registry(config.get("exts", {}), workspace.sources, workspace.bos_dir)
    for file in workspace.untrusted_files:
        registry.warn(f"{file} is ignored, as its folder is not trusted. Read it, then run: boscli trust {file.parent}")
    if os.path.isfile(stray := config_folder() / "config.toml") and stray not in workspace.files:
        registry.warn(f"{stray} is not read. The user-wide file is bos.toml: rename it.")
    possible_files = workspace.possible_files
    for found, expected in misnamed(_looked_for(workspace, possible_files)):
        registry.warn(f"{found} is not read. Rename it to {expected.name}.")
    env = Environment()
    cleanup.callback(env.restore)
    from_envfile: dict[str, str] = {}
    with checker.collecting():
        from_envfile = apply_variables(env, workspace, platform, partial(registry.warn, fault=False))
    if env.get("BOS_MODEL") and workspace.sources.layer_of("agent.defaults.model").kind == "user":
        config.get("agent", {}).get("defaults", {}).pop("model", None)
    services = Services(
        registry=registry,
        bos_dir=workspace.bos_dir,
        workspace=workspace.workspace_dir,
        env=env,
        harness=config.get("harness", {}),
        private_paths=envfiles(workspace),
        approve=approve,
    )

    services.secrets.add_configured([layer.table for layer in workspace.layers], env)
    services.secrets.add_environment(env, from_envfile)
    # A project's file is one of its ordinary files, unless it holds a secret.
    private = (
        each for each in workspace.layers if each.kind != "project" or services.secrets.masked(each.table) != each.table
    )
    services.private_paths += [each.file for each in private if each.file]
    cleanup.enter_context(services.secrets.guarding_logs())

    entries = platform.get("extensions", DEFAULT_ENTRIES)
    named = {"platform.extensions": entries, "platform.agent_dirs": platform.get("agent_dirs", DEFAULT_AGENT_DIRS)}
    places = [workspace.path(each, key) for key, paths in named.items() for each in paths if each != "bos.exts"]
    services.code_paths = [Path(os.path.normpath(each)) for each in places]
    services.config_paths = possible_files
    disabled = platform.get("disabled_extensions", ())
    if env.get("BOS_NO_INDEX") == "1":
        loading = loading._replace(use_index=False)
    discover(registry, installed, entries, disabled, cleanup, loading)
    cleanup.push_async_callback(services.aclose)
    services.sections = check_sections(workspace.config, registry, checker)
    if not checker.problems and (register_extensions := registry.hook("bos_register_extensions")):
        register_extensions(services=services)

    agents = _catalog(workspace, config, registry, checker)
    agents.check_parents(checker)
    check_harness(config.get("harness", {}), registry, checker)
    check_exts(registry, checker)
    check_runtime(config.get("runtime", {}), agents, registry, checker)
    return Started(config, services, agents)


def keep_state_out_of_git(workspace: Workspace) -> None:
    """A data directory that has files already is the user's own to look after."""
    folder, file = workspace.bos_dir, workspace.bos_dir / ".gitignore"
    if folder.name == ".bos":
        is_needed = not os.path.lexists(file) and any(map(is_repository, folder.parents))
    else:
        is_needed = bool(value_at(workspace.config, DATA_DIRECTORY.split("."))) and not listing(str(folder))
    if is_needed:
        with suppress(OSError):  # then no state can be written there either
            write_atomically(file, STATE_GITIGNORE.encode())


def _catalog(workspace: Workspace, config: dict[str, Any], registry: Registry, checker: Checker) -> AgentCatalog:
    def layer(table: dict[str, Any], *location: str) -> Layer:
        return Layer(table, workspace.sources.layer_of(".".join(location)).source, location)

    agents = {name: layer(table, "agents", name) for name, table in config.get("agents", {}).items()}
    key = "platform.agent_dirs"
    folders = {
        each: workspace.path(each, key) for each in config.get("platform", {}).get("agent_dirs", DEFAULT_AGENT_DIRS)
    }
    for written, folder in folders.items():
        if written not in DEFAULT_AGENT_DIRS and not folder.is_dir():
            registry.warn(str(workspace.sources.problem(key, f"{folder} is not a folder. Fix the path.")))
    for name, table, file in read_agent_files(list(folders.values()), checker, registry.warn):
        agents[name] = Layer(table, file)
    return AgentCatalog(layer(config.get("agent", {}).get("defaults", {}), "agent", "defaults"), agents, registry)
