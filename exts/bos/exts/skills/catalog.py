"""Reads `SKILL.md` files, and remembers their descriptions between runs."""

import os
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

from bos.core import ConfigError, file_version, read_cache, read_text, split_frontmatter, write_cache
from bos.exts.skills.contract import Skill

MAX_DESCRIPTION = 1024
_NAME = re.compile(r"\w[\w.-]{0,63}")


def parse_skill(file: str) -> tuple[str, str]:
    """The description and the instructions. A `ConfigError` names the file and what is wrong."""
    text = read_text(Path(file))
    try:
        table, body = split_frontmatter(text)
    except ValueError as error:
        raise ConfigError(f"{file}: {error}.") from None
    description = table.get("description")
    if not isinstance(description, str) or not description.strip():
        line = next((n for n, each in enumerate(text.split("\n"), 1) if each.startswith("description:")), 1)
        raise ConfigError(f"{file}: line {line}: the frontmatter needs a `description` that is text.")
    return " ".join(description.split())[:MAX_DESCRIPTION], body.strip()


def describe_skills(files: Mapping[str, str], cache_key: str, warn: Callable[[str], None]) -> list[Skill]:
    """The skills that are sound. Only a file that is new, changed or broken is parsed."""
    if not files:
        return []
    cache_name = f"skills-{zlib.crc32(ascii(cache_key).encode()):08x}"
    cached: dict[str, str] = read_cache(cache_name) or {}
    parser = file_version(__file__)
    settled, skills = {}, []
    for name, file in files.items():
        key = parser and (version := file_version(file)) and parser + version
        try:
            if not _NAME.fullmatch(name):
                raise ConfigError(f"{file}: its folder's name must be up to 64 letters, digits and hyphens.")
            description = (key and cached.get(key)) or parse_skill(file)[0]
        except ConfigError as error:
            warn(f"{error} Until that is fixed, the skill is left out.")
            continue
        skills.append(Skill(name, description, os.path.dirname(file)))
        if key:
            settled[key] = description
    if settled != cached:
        write_cache(cache_name, settled)
    return skills
