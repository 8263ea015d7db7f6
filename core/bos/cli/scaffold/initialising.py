"""`boscli init`: from the answers to a trusted project."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from bos.cli.console import progress, show_warnings
from bos.cli.examining import examine
from bos.cli.output import print_text
from bos.cli.scaffold import models
from bos.cli.scaffold.interview import interview
from bos.cli.scaffold.manual import manual
from bos.cli.scaffold.projects import CONFIG, Project, minimal_files, optional_files, project_files
from bos.cli.scaffold.requirement import own_requirement
from bos.cli.scaffold.writing import creating, require_absent
from bos.config.json_schema import config_schema
from bos.config.locating import PROJECT_FILES, find_workspace
from bos.config.trust import is_trusted, trust
from bos.config.workspace import Recipe, Workspace, default_bos_dir
from bos.core import ConfigError, clean_text, data_folder
from bos.sdk.examined import ExaminedApp

SCHEMA = ".bos/config.schema.json"


def initialise(folder: str, given: Mapping[str, str | None], *, yes: bool, probe: bool) -> dict[str, object]:
    show_warnings()
    root = _new_root(folder)
    asks = not yes and sys.stdin.isatty() and sys.stderr.isatty()
    project = interview(root, given, asks=asks)
    # A local model would first have to be downloaded.
    probe = probe and not models.is_local(project.model)
    if probe and asks:
        probe = click.confirm("Test the model with one short request?", default=True, err=True)
    files, trusted = _write(root, project_files(project), optional_files(project))
    _say(f"\nThe model is {project.model}.{_model_advice(project)}")
    if probe and trusted:
        progress("Testing the model...")
        if failure := models.probe(root / CONFIG):
            progress(f"The model did not answer: {failure}")
            progress(f"The project is complete. Its model is set in {CONFIG}, and keys can go in .bos/.env.")
        else:
            progress("It answers.")
    # The local model calls the tool only if it is named.
    ask = f'boscli ask "Call the {project.tool} tool on this text: to be or not to be"'
    if not project.package:
        _next_steps(root, trusted, ask, "boscli ext new tool Weather")
    else:
        if not own_requirement():
            _say("BOS has no record of where it was installed from. Add its URL to the dev group in pyproject.toml.")
        install = "uv sync    # or with pip: pip install -e . --group dev"
        _next_steps(root, trusted, install, "uv run pytest", f"uv run {ask}")
    return {"workspace": root, "files": files, "trusted": trusted, "model": project.model}


def initialise_minimal(folder: str) -> dict[str, object]:
    root = _new_root(folder)
    files, trusted = _write(root, minimal_files(), {})
    _next_steps(root, trusted, f"$EDITOR {CONFIG}    # choose a model", 'boscli ask "Hello"')
    return {"workspace": root, "files": files, "trusted": trusted, "model": None}


def _new_root(folder: str) -> Path:
    root = Path(os.path.realpath(os.path.expanduser(folder)))
    if root / ".bos" == data_folder().resolve():
        raise ConfigError(f"{root / '.bos'} is where BOS keeps its own state. Name a folder: boscli init my-agent")
    require_absent([root / CONFIG], "This is already a workspace: edit that file, or name another folder.")
    return root


def _write(root: Path, files: Mapping[str, str], optional: Mapping[str, str]) -> tuple[list[Path], bool]:
    """Returns the new files, and whether it trusted the workspace."""
    optional = {**optional, "llm-full.md": manual()}
    kept = [name for name in optional if os.path.lexists(root / name)]
    files = {name: text for name, text in {**files, **optional}.items() if name not in kept}
    files |= {CONFIG: f"#:schema ./{Path(SCHEMA).name}\n{files[CONFIG]}", SCHEMA: _schema()}
    theirs = None if is_trusted(root) else _config_already_there(root)
    found = find_workspace(root)
    earlier_state = default_bos_dir(Recipe(None, str(root))) if found and found.root == root else None
    with creating({root / name: text for name, text in files.items()}, "Move that away, or name another folder."):
        if not theirs:
            trust(root)
    _say("\n  ".join([f"Created in {root}:", *sorted(files)]))
    if kept:
        _say(f"Kept your own {', '.join(kept)}.")
    if theirs:
        _say(f"Did not trust or run the workspace, because {theirs.relative_to(root)} was there before. Read it first.")
    if earlier_state and earlier_state.is_relative_to(data_folder()) and earlier_state.exists():
        _say(f"Earlier chats are in {earlier_state}. To go on with them, move what it holds into .bos.")
    return [root / name for name in sorted(files)], not theirs


def _config_already_there(root: Path) -> Path | None:
    """Trust vouches for all of .bos and every bos.toml, and so is given only if all of that is ours."""
    bos_dir = root / ".bos"
    if os.path.islink(bos_dir) or (os.path.isdir(bos_dir) and os.listdir(bos_dir)):
        return bos_dir
    return next(
        (Path(folder, name) for folder, _, names in os.walk(root) for name in PROJECT_FILES if name in names), None
    )


def _schema() -> str:
    async def look(app: ExaminedApp) -> str:
        return json.dumps(config_schema(app.registry), indent=2) + "\n"

    with tempfile.TemporaryDirectory() as empty:
        return examine(Workspace({}, empty), look)[0]


def _model_advice(project: Project) -> str:
    if project.model == models.local_model():
        return (
            " It is small, and often wrong. It needs the `local` extra, and downloads some gigabytes on first use."
            f"\nFor real work, set `model` in {CONFIG}."
        )
    if not project.key_variable:
        return ""
    if project.key:
        return " Its key is in .bos/.env, which git ignores."
    if models.is_set(project.key_variable):
        return f" Its key comes from {project.key_variable} in your shell, and was not copied."
    return f" {project.key_variable} is not set. Put the key in .bos/.env."


def _next_steps(root: Path, trusted: bool, *commands: str) -> None:
    steps = [] if root == Path.cwd() else [f"cd {shlex.quote(str(root))}"]
    _say("\n  ".join(["\nNext:", *steps, *([] if trusted else ["boscli trust"]), *commands]))


def _say(text: str) -> None:
    print_text(clean_text(text))
