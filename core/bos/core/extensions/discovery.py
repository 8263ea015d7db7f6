"""Fills a registry from `[platform] extensions`: entry points, module names, files and folders."""

import importlib
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from bos.core.errors import did_you_mean, nearest
from bos.core.extensions.index import Index, Loading
from bos.core.extensions.installed import GROUPS, EntryPoint, Installed, canonical_name
from bos.core.extensions.local_files import LocalPackage
from bos.core.extensions.modules import Extension, Module, ModuleState, Origin, Rank
from bos.core.extensions.points import POINT
from bos.core.extensions.registry import Registry
from bos.core.extensions.stamps import Input

DISTRIBUTION = "bos-framework"
DEFAULT_ENTRIES = ("bos.exts", "./extensions")


def discover(
    registry: Registry,
    installed: Installed,
    entries: Sequence[str],
    disabled: Sequence[str],
    cleanup: AsyncExitStack,
    loading: Loading,
) -> None:
    importlib.invalidate_caches()
    stamp = installed.stamp
    switches = _Switches(disabled)
    found: dict[tuple[str, str, str], Extension] = {}
    origins: dict[str, Origin] = {}
    for modules, inputs in _groups(registry, entries, installed, cleanup):
        # A module that was listed twice, by an entry point and by name, keeps its first origin.
        modules = [each for each in modules if origins.setdefault(each.import_name, each.origin) is each.origin]
        registry.modules += [ModuleState(each, disabled=True) for each in modules if not switches.allow_module(each)]
        if wanted := [each for each in modules if switches.allow_module(each)]:
            index = Index(wanted, stamp, inputs, loading)
            extensions, states = index.extensions()
            for extension in extensions:
                found.setdefault((extension.module, extension.point, extension.name), extension)
            for state in states:
                registry.record(state)
            stamp = index.stamp
    for declaration in list(loading.program):
        origin = Origin(Rank.PROGRAM, f"module {declaration.module}")
        if declaration.module.startswith(("bos.core.", "bos.exts.")):
            origin = Origin(Rank.BUILT_IN, DISTRIBUTION)
        key = (declaration.module, declaration.point, declaration.name)
        found[key] = found.get(key) or Extension.of(declaration, origin)
    for extension in found.values():
        # A plugin that imports another's module does not become the origin of what that one registers.
        extension.origin = origins.get(extension.module, extension.origin)
    registry.stamp = stamp
    ours = (entry for entry in installed.entry_points if entry.group.startswith("bos."))
    registry.entry_points = [entry for entry in ours if switches.allow_module(_installed_module(entry))]
    registry.disabled = [extension for extension in found.values() if not switches.allow(extension)]
    registry.add([extension for extension in found.values() if switches.allow(extension)])
    for entry in installed.entry_points:
        if (
            entry.group not in GROUPS
            and entry.distribution != DISTRIBUTION
            and switches.allow_module(_installed_module(entry))
            and (meant := nearest(entry.group, GROUPS, 0.85))
        ):
            where = f"{entry.distribution} {entry.version} has entry points in the group {entry.group!r}"
            registry.warn(f"{where}, which BOS does not read. Did you mean {meant!r}?")
    for name, hint in switches.unused():
        fix = hint or f" Remove it with: boscli ext enable {name}"
        registry.warn(f"platform.disabled_extensions: {name!r} matches nothing.{fix}", fault=bool(hint))


def _groups(
    registry: Registry, entries: Sequence[str], installed: Installed, cleanup: AsyncExitStack
) -> list[tuple[list[Module], list[Input]]]:
    """Modules that share an index, each group with the files that are known to matter to it."""
    entry_points = installed.group("bos.defaults") + (installed.group("bos.exts") if "bos.exts" in entries else [])
    groups: list[tuple[list[Module], list[Input]]] = [([_installed_module(entry) for entry in entry_points], [])]
    seen: set[Path] = set()
    for entry in entries:
        path = Path(os.path.normpath(registry.sources.path(entry, "platform.extensions")))
        if entry == "bos.exts":
            continue
        if os.path.exists(path):
            package = LocalPackage(path)
            cleanup.callback(package.close)
            files = {name: file for name, file in package.modules.items() if file not in seen}
            seen.update(files.values())
            modules = [Module(name, Origin(Rank.WORKSPACE, str(f)), None, package) for name, f in files.items()]
            groups.append((modules, [("tree" if path.is_dir() else "file", str(path))]))
        elif all(part.isidentifier() for part in entry.split(".")) and not entry.endswith(".py"):
            groups.append(([Module(entry, Origin(Rank.PACKAGE, entry))], []))
        elif entry not in DEFAULT_ENTRIES:
            error = str(registry.sources.problem("platform.extensions", f"{path} does not exist. Fix the path."))
            registry.record(ModuleState(Module(entry, Origin(Rank.WORKSPACE, str(path))), error=error))
    return groups


def _installed_module(entry: EntryPoint) -> Module:
    rank = Rank.BUILT_IN if entry.distribution == DISTRIBUTION else Rank.PACKAGE
    return Module(entry.module, Origin(rank, entry.distribution, entry.version), entry)


class _Switches:
    """`[platform] disabled_extensions`: each names a package or a file, an extension, or both as "origin:name"."""

    def __init__(self, disabled: Sequence[str]) -> None:
        self._disabled = {canonical_name(name): name for name in disabled}
        self._seen: set[str] = set()

    def allow_module(self, module: Module) -> bool:
        return self._allow(module.origin.short_name, module.name)

    def allow(self, extension: Extension) -> bool:
        origin = extension.origin.short_name
        return extension.point == POINT or self._allow(origin, extension.name, f"{origin}:{extension.name}")

    def _allow(self, *names: str) -> bool:
        if not self._disabled:
            return True
        self._seen.update(names)
        return not any(canonical_name(name) in self._disabled for name in names)

    def unused(self) -> list[tuple[str, str]]:
        seen = set(map(canonical_name, self._seen))
        unused = [name for key, name in self._disabled.items() if key not in seen]
        return [(name, did_you_mean(name, self._seen, list_choices=False)) for name in unused]
