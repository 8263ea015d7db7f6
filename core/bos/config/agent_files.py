"""Agents that are defined in `*.md` and `*.toml` files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bos.config.checking import Checker
from bos.config.layers import read_table, require_shallow
from bos.core.errors import ConfigError, Problem
from bos.core.extensions.stamps import listing
from bos.core.frontmatter import split_frontmatter
from bos.core.text import read_text

DEFAULT_AGENT_DIRS = ("./agents",)


def read_agent_files(
    folders: Sequence[Path], checker: Checker, warn: Callable[..., None]
) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each agent's name, table and file, in the order in which later ones win."""
    for folder in folders:
        for file_name in sorted(listing(str(folder)), key=str.casefold):
            path = folder / file_name
            if path.suffix.lower() not in (".md", ".toml") or file_name.startswith(".") or not path.is_file():
                continue
            if path.stem.lower() == "readme":
                warn(f"{path} defines an agent, like every file in its folder. If it is a note, move it.", fault=False)
            table = {}
            with checker.collecting():
                table = read_table(path) if path.suffix.lower() == ".toml" else _read_markdown(path, warn)
            table = checker.valid_part(table, "AgentFile", str(path))
            yield table.pop("name", path.stem), table, str(path)


def _read_markdown(path: Path, warn: Callable[[str], None]) -> dict[str, Any]:
    text = read_text(path)
    try:
        table, body = split_frontmatter(text)
    except ValueError as error:
        # The frontmatter may have been meant to restrict the agent, so it gets nothing.
        warn(f"{path}: {error}. Until that is fixed, the whole file is the prompt, with no tools or plugins.")
        return {"system_prompt": text, "tools": {"enabled": []}, "plugins": {"enabled": []}}
    require_shallow(table, str(path))
    if "system_prompt" in table:
        raise ConfigError(Problem(str(path), "system_prompt", "cannot be in the frontmatter. Move it to the body."))
    return {**table, "system_prompt": body.strip()} if body.strip() else table
