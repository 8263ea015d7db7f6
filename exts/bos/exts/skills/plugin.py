"""`SkillsPlugin` and its tool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bos.core import (
    AgentPlugin,
    HarnessPlugin,
    Services,
    ToolContext,
    ToolError,
    ToolRegistry,
    TurnContext,
    check_binding,
    did_you_mean,
    ep_plugin,
    hookimpl,
    leaves,
    select,
)
from bos.exts.skills import listing
from bos.exts.skills.contract import Skill, SkillsLoader, pep_skills_loader
from bos.exts.skills.folders import DEFAULT_DIRS, PACKAGES
from bos.sdk import BosApp

_PAGE_CHARS = 30_000


@hookimpl
def bos_watched_paths(services: Services) -> Iterator[Path]:
    """The folders of skills. The loader and each agent may name their own."""
    config = BosApp.of(services).workspace.config
    named = (value for names, value in leaves(config) if names[-1] == "skill_dirs" and isinstance(value, list))
    for folder in {*DEFAULT_DIRS, *(str(each) for folders in named for each in folders)} - {PACKAGES}:
        yield services.path(folder, "skill_dirs")


@ep_plugin(name="SkillsPlugin")
class SkillsPlugin(HarnessPlugin):
    """Lists skills in the prompt, and loads one when the agent asks."""

    def default_config(self) -> Mapping[str, Any]:
        # An unset `skill_dirs` leaves the choice to the loader's [exts] table.
        return {"loader": "FileSystemSkillsLoader", "skill_dirs": None, "allow": ["*"], "exclude": [], "preload": []}

    async def setup(self, services: Services) -> None:
        self._services = services
        self._sources: dict[str, tuple[SkillsLoader, dict[str, Skill]]] = {}

    def validate_config(self, config: Mapping[str, Any]) -> None:
        given = {key: value for key, value in config.items() if value is not None or key != "skill_dirs"}
        check_binding(given, {**self.default_config(), "skill_dirs": []})
        if not pep_skills_loader.has(config["loader"]):
            raise ValueError(self._services.registry.why_missing(pep_skills_loader.name, config["loader"]))

    async def bind(self, config: Mapping[str, Any]) -> AgentPlugin:
        loader, found = await self._source(config["loader"], config["skill_dirs"])
        names = select(found, config["allow"], config["exclude"])
        for key, known in ("allow", list(found)), ("exclude", list(found)), ("preload", names):
            for pattern in config[key]:
                if "*" not in pattern and not select(known, [pattern]):
                    self._services.registry.warn(
                        f"Agent {config['agent_name']!r}: SkillsPlugin's {key} names the skill {pattern!r}, which is "
                        f"not available.{did_you_mean(pattern, known)}"
                    )
        if not names:
            return AgentPlugin()
        preloaded = await self._preload(loader, [found[name] for name in select(names, config["preload"])])
        listed = [found[name] for name in names if name not in preloaded]
        available = listing.available_section(listed, self._services.capability_limit) if listed else ""
        redact = self._services.secrets.redact
        skills = {name: found[name] for name in names}
        return _AgentSkills(loader, skills, redact("\n\n".join(preloaded.values())), redact(available))

    async def _source(self, name: str, skill_dirs: list[str] | None) -> tuple[SkillsLoader, dict[str, Skill]]:
        """Agents with the same settings share one scan."""
        key = repr((name, skill_dirs))
        if key not in self._sources:
            loader = await pep_skills_loader.invoke(name, {} if skill_dirs is None else {"skill_dirs": skill_dirs})
            self._sources[key] = loader, {skill.name: skill for skill in sorted(await loader.list_skills())}
        return self._sources[key]

    async def _preload(self, loader: SkillsLoader, skills: list[Skill]) -> dict[str, str]:
        sections = {}
        for skill in skills:
            try:
                sections[skill.name] = listing.preloaded_section(skill, await loader.read(skill, ""))
            except ToolError as error:
                self._services.registry.warn(f"The skill {skill.name!r} is not preloaded: {error}")
        return sections


@dataclass
class _AgentSkills(AgentPlugin):
    loader: SkillsLoader
    skills: dict[str, Skill]
    preloaded: str
    available: str

    def register_tools(self, registry: ToolRegistry) -> None:
        registry(name="LoadSkill", read_only=True, parallel_safe=True)(self.load_skill)

    async def get_system_prompt_section(self, context: TurnContext) -> str:
        return "\n\n".join(filter(None, [self.preloaded, self.available if context.has_tool("LoadSkill") else ""]))

    async def load_skill(self, name: str, file: str = "", offset: int = 0, *, context: ToolContext) -> str:
        """Get a skill's instructions, or another `file` in its folder."""
        if not (skill := self.skills.get(name)):
            if matches := listing.search(name, self.skills.values()):
                return f"No skill has that exact name. Load one of these:\n{listing.lines(matches)}"
            raise ToolError(f"There is no skill {name[:200]!r}.{did_you_mean(name[:200], self.skills)}")
        # Redacted whole, since the end of a page could cut a secret in two.
        text = context.services.secrets.redact(await self.loader.read(skill, file))
        text = text if file else listing.with_folder(skill, text)
        if offset and not 0 < offset < len(text):
            raise ToolError(f"offset must be from 0 to {max(len(text) - 1, 0)}.")
        end = offset + _PAGE_CHARS
        return text[offset:end] + (f"\n[To read on, call again with offset={end}.]" if end < len(text) else "")
