"""The files of a new project."""

from dataclasses import dataclass, field
from pathlib import Path

from bos.cli.scaffold.commented_config import commented_config
from bos.cli.scaffold.models import is_local, local_model
from bos.cli.scaffold.names import pascal_case
from bos.cli.scaffold.rendering import render, toml_string
from bos.cli.scaffold.requirement import own_requirement
from bos.config import Workspace
from bos.sdk.startup import STATE_GITIGNORE

CONFIG = ".bos/config.toml"
_GITIGNORE = STATE_GITIGNORE + "!/.gitignore\n"


@dataclass(frozen=True)
class Project:
    root: Path
    name: str
    purpose: str
    package: str | None
    """The import name, if the project is a package."""
    model: str
    key_variable: str | None
    key: str = field(repr=False)
    """Only one that the user typed for the purpose."""

    # A package's examples carry its name, or they would clash with those of every other project once installed.
    @property
    def tool(self) -> str:
        return f"{pascal_case(self.package or '')[:40]}WordCount"

    @property
    def skill(self) -> str:
        return f"{(self.package or '')[:40].rstrip('_')}-tighten-text".replace("_", "-").lstrip("-")


def minimal_files() -> dict[str, str]:
    return {CONFIG: commented_config(), ".bos/.gitignore": _GITIGNORE}


def project_files(project: Project) -> dict[str, str]:
    home = f"src/{project.package}" if project.package else ".bos"
    tool = f"{home}/word_count.py" if project.package else f"{home}/extensions/word_count.py"
    files = {
        CONFIG: _config(project),
        ".bos/.env": render("project/env", line=_key_line(project)),
        ".bos/.gitignore": _GITIGNORE,
        tool: render("project/word_count.py", tool=project.tool),
        f"{home}/skills/{project.skill}/SKILL.md": render("project/SKILL.md", skill=project.skill, tool=project.tool),
    }
    if not project.package:
        return files
    return files | {
        "pyproject.toml": _pyproject(project, project.package),
        f"{home}/__init__.py": '"""Extensions for BOS. Each module has its own entry point in pyproject.toml."""\n',
        f"{home}/py.typed": "",
        f"{home}/skills/__init__.py": '"""Each folder here is a skill."""\n',
        "tests/test_word_count.py": render("project/test_word_count.py", package=project.package, tool=project.tool),
    }


def optional_files(project: Project) -> dict[str, str]:
    """Those that a folder may have its own of, as a new repository does."""
    if not project.package:
        return {}
    readme = render(
        "project/README.md",
        title=" ".join(project.name.split()),
        about=_about(project),
        package=project.package,
    )
    return {"README.md": readme, ".gitignore": render("project/package.gitignore")}


def _about(project: Project) -> str:
    return " ".join(project.purpose.split()) or "Extensions for BOS."


def _config(project: Project) -> str:
    limits = tuning = prompt = ""
    if project.purpose:
        prompt = render("project/prompt.txt", name=project.name, purpose=project.purpose).strip()
    if project.model == local_model():
        preset = Workspace.from_preset("local").main.table
        prompt = prompt or preset["agents"]["BOS"]["system_prompt"]
        limits = _lines({key: value for key, value in preset["agent"]["defaults"].items() if key != "model"})
        tools = ", ".join(map(toml_string, [*preset["agents"]["BOS"]["tools"]["enabled"], project.tool]))
        tuning = render("project/small-model.toml", tools=tools)
        for point, tables in preset["exts"].items():
            tuning += "".join(f"\n[exts.{point}.{name}]\n{_lines(table)}" for name, table in tables.items())
    return render(
        "project/config.toml",
        model=toml_string(project.model),
        limits=limits,
        description=toml_string(project.purpose or f"The assistant of {project.name}."),
        prompt=f"system_prompt = {toml_string(prompt)}" if prompt else '# system_prompt = "You are ..."',
        tuning=tuning,
        tool=project.tool,
        name=toml_string(project.name),
    )


def _lines(numbers: dict[str, int]) -> str:
    return "".join(f"{key} = {value}\n" for key, value in numbers.items())


def _key_line(project: Project) -> str:
    # Commented out when there is no key: even an empty value would hide the shell's.
    return f"{project.key_variable}='{project.key}'" if project.key else f"# {project.key_variable or 'ACME_API_KEY'}="


def _pyproject(project: Project, package: str) -> str:
    requirement = own_requirement("local" if is_local(project.model) else "")
    unknown = '# Add BOS here as "bos-framework @ <URL of its checkout or wheel>".'
    return render(
        "project/pyproject.toml",
        distribution=package.replace("_", "-"),
        package=package,
        description=toml_string(_about(project)),
        bos=f"{toml_string(requirement)}," if requirement else unknown,
    )
