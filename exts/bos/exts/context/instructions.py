"""`options.context_paths`: the workspace's own instructions join every agent's prompt."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from bos.core import (
    About,
    AgentPlugin,
    ConfigError,
    HarnessPlugin,
    Services,
    TurnContext,
    ep_plugin,
    hookimpl,
    read_text,
)

SECTION = "options.context_paths"
_DEFAULT = "AGENTS.md"
_MAX_CHARACTERS = 40_000


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {SECTION: Annotated[list[str], About("Files that join every agent's prompt.", default=[_DEFAULT])]}


@ep_plugin(name="WorkspaceInstructions", always=True)
class WorkspaceInstructions(HarnessPlugin, AgentPlugin):
    """Adds the workspace's AGENTS.md, or the files in `options.context_paths`, to the system prompt."""

    async def setup(self, services: Services) -> None:
        self._services = services
        self._configured = SECTION in services.sections
        names = services.sections[SECTION] if self._configured else [_default_name(services.workspace)]
        self._paths = {name: str(services.path(name, SECTION, start=services.workspace)) for name in names}
        self._read: dict[str, tuple[object, str]] = {}

    async def get_system_prompt_section(self, context: TurnContext) -> str | None:
        return "\n\n".join(filter(None, map(self._section, self._paths)))

    def _section(self, name: str) -> str:
        try:
            status = os.stat(self._paths[name])
        except OSError as error:
            if self._configured:
                self._services.registry.warn(f"{SECTION}: {self._paths[name]}: {error.strerror}. Fix the path.")
            return ""
        stamp = status.st_ctime_ns, status.st_size, status.st_ino
        if name not in self._read or self._read[name][0] != stamp:
            self._read[name] = stamp, self._load(name)
        return self._read[name][1]

    def _load(self, name: str) -> str:
        services, path = self._services, Path(self._paths[name])
        real = path.resolve()
        try:
            # Nobody named the default, and a folder that is not trusted could link it to any file of the user's.
            if not (self._configured or (real.is_relative_to(services.workspace) and real.suffix.lower() == ".md")):
                raise ConfigError(f"{path} links to {real}. To use it, list it in {SECTION}.")
            if not real.is_file():
                raise ConfigError(f"{path} is not a file. List files in {SECTION}.")
            text = services.secrets.redact(read_text(path)).strip()
        except ConfigError as error:
            services.registry.warn(f"{error} It is left out of the prompt.")
            return ""
        if len(text) > _MAX_CHARACTERS:
            services.registry.warn(
                f"{path}: only the first {_MAX_CHARACTERS:,} characters join the prompt. Shorten it."
            )
            text = f"{text[:_MAX_CHARACTERS]}\n[The rest of the file is left out.]"
        return text and f'<workspace_instructions file="{name}">\n{text}\n</workspace_instructions>'


def _default_name(workspace: Path) -> str:
    spellings = (_DEFAULT, _DEFAULT.lower(), _DEFAULT.capitalize(), _DEFAULT.upper())
    return next((name for name in spellings if os.path.exists(workspace / name)), _DEFAULT)
