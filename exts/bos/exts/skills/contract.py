"""What a source of skills must provide."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from bos.core import ExtensionPoint


class Skill(NamedTuple):
    """What is known of a skill before it is loaded."""

    name: str
    description: str
    folder: str = ""
    """Where its scripts can be run from, if it is on disk."""


class SkillsLoader(Protocol):
    """A source of skills."""

    async def list_skills(self) -> Sequence[Skill]:
        """Every usable skill, each name once. Called once for each app."""

    async def read(self, skill: Skill, file: str) -> str:
        """One of the skill's files, or its instructions if `file` is empty. Raise `ToolError` to refuse."""


pep_skills_loader = ExtensionPoint("pep_skills_loader", "Sources of skills.", methods=["list_skills", "read"])
