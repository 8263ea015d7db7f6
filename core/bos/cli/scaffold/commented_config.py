"""The config of `boscli init --minimal`: an example of each key, under the schema's description of it."""

import re
from typing import Any

from bos.cli.scaffold.rendering import render
from bos.config.json_schema import core_schema, schema_at


def commented_config() -> str:
    root = core_schema()
    lines = []
    table: list[str] = []
    for line in render("project/every-key.toml").splitlines():
        if header := re.fullmatch(r"\[+(.+?)\]+", line):
            table = header[1].split(".")
        elif (key := re.match(r"(\S+) = ", line)) and (about := _description(root, [*table, *key[1].split(".")])):
            lines.append(f"## {about}")
        lines.append(line if not line or line.startswith("##") else f"# {line}")
    return "\n".join(lines) + "\n"


def _description(root: dict[str, Any], path: list[str]) -> str | None:
    if not (entry := schema_at(root, path)) or "description" not in entry:  # a table that an extension defines
        return None
    choices = f" One of: {', '.join(entry['enum'])}." if "enum" in entry else ""
    return f"{entry['description']}{choices}"
