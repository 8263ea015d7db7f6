"""Mistakes of an extension's author that nothing else would show, because the result is that nothing happens."""

import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bos.config.layers import read_table
from bos.core import Finding
from bos.core.extensions.hooks import HookSpecs
from bos.core.extensions.installed import GROUPS, canonical_name, scan_installed
from bos.core.extensions.modules import Rank
from bos.core.extensions.points import HOOK, declared_by
from bos.core.extensions.registry import Registry

_DECORATOR = re.compile(rb"^@(p?ep_\w+|hookimpl)\b", re.MULTILINE)


def forgotten_decorators(registry: Registry) -> Iterator[Finding]:
    for state in registry.modules:
        module = sys.modules.get(state.module.import_name)
        if module is None or state.error or state.disabled or state.module.origin.rank == Rank.BUILT_IN:
            continue
        functions = [
            name
            for name, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__ and not name.startswith("_")
        ]
        hooks = [
            name for name in functions if hasattr(HookSpecs, name) and (HOOK, name) not in declared_by(module.__name__)
        ]
        for name in hooks:
            yield Finding(f"{state.module}: {name} is never called. Decorate it with @hookimpl.")
        if not (hooks or vars(module).get("__bos_import__")) and (functions or state.module.entry_point):
            advice = "Add a decorator such as @ep_tool; or, if it is a helper, start its name with _."
            yield Finding(f"{state.module} registers nothing. {advice}", fault=False)


def outdated_install(workspace_dir: Path) -> Iterator[Finding]:
    """For a workspace that is a package's project: whether what BOS loads is what the project now says."""
    pyproject = workspace_dir / "pyproject.toml"
    match read_table(pyproject) if pyproject.is_file() else {}:
        case {"project": {"name": str(name), "entry-points": dict(groups)}} if groups.keys() & set(GROUPS):
            declared = {(group, key, value) for group in GROUPS for key, value in groups.get(group, {}).items()}
        case _:
            return
    entries = [
        each for each in scan_installed().entry_points if canonical_name(each.distribution) == canonical_name(name)
    ]
    install = "boscli ext install -e ."
    if not entries:
        yield Finding(f"{name} is not installed beside BOS, so its extensions do not load. Run: {install}", fault=False)
        return
    if declared != {(each.group, each.name, each.value) for each in entries if each.group in GROUPS}:
        yield Finding(f"The entry points of {name} have changed since it was installed. Run: {install}")
        return
    for package in {each.module.partition(".")[0] for each in entries if each.group == "bos.exts"}:
        source = next(filter(Path.is_dir, (workspace_dir / "src" / package, workspace_dir / package)), None)
        spec = importlib.util.find_spec(package)
        if source and spec and spec.origin:
            yield from _compare(name, source, Path(spec.origin).parent, install)


def _compare(name: str, source: Path, installed: Path, install: str) -> Iterator[Finding]:
    for file in sorted(source.rglob("*.py")):
        relative, code = file.relative_to(source), file.read_bytes()
        if not (installed / relative).is_file() or (installed / relative).read_bytes() != code:
            yield Finding(f"{file} has changed since {name} was installed, so old code runs. Run: {install}")
            return
        module = ".".join([source.name, *relative.with_suffix("").parts]).removesuffix(".__init__")
        if _DECORATOR.search(code) and module not in sys.modules:
            yield Finding(f'{file} is never imported. Add "{module}" to [project.entry-points."bos.exts"].', False)
