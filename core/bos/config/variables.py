"""`[platform] envs` and `envfile`."""

import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bos.config.workspace import Workspace
from bos.core.environment import Environment
from bos.core.errors import ConfigError, Problem
from bos.core.tables import value_at
from bos.core.text import read_text

_ENVFILE = "platform.envfile"


def envfiles(workspace: Workspace) -> list[Path]:
    """The user's, and then the workspace's own."""
    return [file for of_user in (True, False) if (file := _envfile(workspace, of_user))]


def _envfile(workspace: Workspace, of_user: bool) -> Path | None:
    for layer in reversed(workspace.layers):
        written = value_at(layer.table, _ENVFILE.split("."))
        if (layer.kind == "user") == of_user and isinstance(written, str) and written.strip():
            return Path(layer.folder, os.path.expanduser(written))
    return None


def apply_variables(
    env: Environment, workspace: Workspace, platform: Mapping[str, Any], warn: Callable[[str], None]
) -> dict[str, str]:
    """`platform` is the checked table. Returns the variables of the envfiles."""
    unused = workspace.path(".env")
    if workspace.is_project and not _envfile(workspace, False) and unused.exists():
        warn(f'{unused} is not loaded. To load it, set envfile = ".env" in [platform].')
    from_files: dict[str, str] = {}
    for of_user in True, False:
        inline = platform.get("envs", {}).items()
        env.update(
            {n: v for n, v in inline if (workspace.sources.layer_of(f"platform.envs.{n}").kind == "user") == of_user}
        )
        if envfile := _envfile(workspace, of_user):
            from_files |= apply_envfile(env, envfile, warn)
    return from_files


def apply_envfile(env: Environment, envfile: Path, warn: Callable[[str], None]) -> dict[str, str]:
    if not envfile.exists():  # usual in a fresh clone, where the keys may come from the shell
        warn(f"The envfile {envfile} does not exist. Create it, or remove `envfile` from [platform].")
        return {}
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    problems, names = [], []
    for line in parse_stream(io.StringIO(read_text(envfile))):
        if line.error or (line.key and (line.value is None or "=" in line.key)):
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            problems.append(Problem(str(envfile), f"line {number}", "is not NAME=value. Correct or remove it."))
        elif line.key and line.value is not None:
            env.update({line.key: "".join(part.resolve(env) for part in parse_variables(line.value))})
            names.append(line.key)
    if problems:
        raise ConfigError(*problems)
    return {name: env[name] for name in names}
