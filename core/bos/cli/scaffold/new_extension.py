"""`boscli ext new`: a working extension, its test, and how to use it."""

import ast
import builtins
import os
import shlex
from collections.abc import Iterator, Mapping

from bos.cli.examining import examine
from bos.cli.options import config_source
from bos.cli.output import near, print_text
from bos.cli.scaffold.names import pascal_case, require_extension_name, snake_case
from bos.cli.scaffold.outlines import Outline, full_name, outline
from bos.cli.scaffold.packages import Package, enclosing_package
from bos.cli.scaffold.rendering import render
from bos.cli.scaffold.writing import creating, require_absent
from bos.cli.workspaces import current_workspace
from bos.core import ConfigError, clean_text
from bos.core.agent.spec import select_by
from bos.core.extensions.discovery import DEFAULT_ENTRIES
from bos.core.extensions.modules import Rank
from bos.sdk.examined import ExaminedApp

_ADVICE = "Choose another name."


def new_extension(point: str, name: str) -> dict[str, object]:
    point = full_name(point, name)
    require_extension_name(name)
    module = snake_case(name)
    package = None if config_source() else enclosing_package()
    workspace = current_workspace(or_default_preset=package is not None)
    if package:
        folder, tests = package.folder, package.pyproject.with_name("tests")
        extension = f'"{package.name}.{module}"'
    elif workspace.is_preset:
        raise ConfigError("A preset is no place for your files. Start a workspace with `boscli init`.")
    else:
        folder, tests = workspace.path("extensions"), workspace.path("tests")
        extension = f'Path(__file__).parents[1] / "extensions" / "{module}.py"'
    file, test_file = folder / f"{module}.py", tests / f"test_{module}.py"
    require_absent([file, test_file, folder / module], _ADVICE)

    async def look(app: ExaminedApp) -> tuple[Outline, list[str]]:
        if (taken := app.registry.extensions(point).get(name)) and (package or taken.origin.rank >= Rank.WORKSPACE):
            raise ConfigError(f"There is already an {taken}. {_ADVICE}")
        notes = [f"It replaces the one from {taken.origin}. If that is meant, add override=True."] if taken else []
        return outline(point, app.registry, folder), notes + list(_obstacles(point, name, app, package))

    (plan, notes), _ = examine(workspace, look)
    if package and plan.code == "new_point":
        _require_undeclared(point, package)
    config = "your config" if workspace.is_preset else workspace.source
    values = {"point": point, "name": name, "module": module, "tool": f"{name[:60]}Note", **plan.values}
    test = render(f"extensions/{plan.test}.test.py", extension=extension, **values)
    if package:  # it names a module, not a file
        test = test.replace("from pathlib import Path\n", "").lstrip()
    with creating({file: _code(plan.code, name, values), test_file: test}, _ADVICE):
        if package:
            package.add_entry_point(module)

    lines = [f"Created {file} and {test_file}."]
    if package:
        lines += [
            f"Added an entry point to {package.pyproject}. BOS finds it once the package is installed again:",
            "  uv sync    # or with pip: pip install -e .",
        ]
    lines += ["Test it:", f"  pytest {shlex.quote(os.path.relpath(test_file))}"]
    lines += [render(f"extensions/{plan.usage}.usage", config=config, **values).rstrip(), *notes]
    print_text(clean_text(near("\n".join(lines))))
    return {"point": point, "name": name, "files": [file, test_file]}


def _code(template: str, name: str, values: Mapping[str, str]) -> str:
    def named(function: str, cls: str) -> str:
        return render(f"extensions/{template}.py", function=function, cls=cls, **values)

    # The new function or class must not hide a name that the code uses.
    used = {node.id for node in ast.walk(ast.parse(named("_", "_"))) if isinstance(node, ast.Name)}
    function, cls = snake_case(name), pascal_case(name)
    return named(*(f"{each}_" if each in used or hasattr(builtins, each) else each for each in (function, cls)))


def _require_undeclared(point: str, package: Package) -> None:
    for file in sorted(package.folder.rglob("*.py")):
        if f'"{point}"'.encode() in file.read_bytes().replace(b"'", b'"'):
            raise ConfigError(
                f"{file} seems to declare {point}, but BOS has not loaded it. Install the package, check it with "
                "`boscli doctor`, and run this again."
            )


def _obstacles(point: str, name: str, app: ExaminedApp, package: Package | None) -> Iterator[str]:
    """What in the config would keep the new extension from being used."""
    workspace = app.workspace
    entries = app.config.get("platform", {}).get("extensions", DEFAULT_ENTRIES)
    needed = "bos.exts" if package else "./extensions"
    if needed not in entries and workspace.path(needed) not in (
        workspace.path(each, "platform.extensions") for each in entries
    ):
        yield f'It will not load until you add "{needed}" to [platform] extensions.'
    if key := {"ep_tool": "tools", "ep_plugin": "plugins"}.get(point):
        tables = {f"agents.{agent}": table for agent, table in app.config.get("agents", {}).items()}
        for where, table in {"agent.defaults": app.config.get("agent", {}).get("defaults", {}), **tables}.items():
            if not select_by([name], table.get(key, {})):
                yield f'[{where}] leaves it out. To use it there, add "{name}" to {key}.enabled.'
