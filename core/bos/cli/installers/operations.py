"""Install and uninstall. Each tells what it did, logs its warnings, and returns its result as JSON."""

import logging
from collections.abc import Collection, Sequence

from packaging.requirements import Requirement

from bos.cli.installers.owner import find_installer
from bos.cli.installers.packages import FOREIGN, OURS, installed, left_out, walk
from bos.cli.installers.specs import parse
from bos.cli.output import print_text
from bos.core import BosError, ConfigError, did_you_mean
from bos.core.extensions.installed import canonical_name, scan_installed

_log = logging.getLogger(__name__)


def install(specs: Sequence[str], editables: Sequence[str], upgrade: bool) -> dict[str, object]:
    installer = find_installer()
    requests = [each for spec in specs for each in parse(spec, installer.name_of)]
    requests += [each for spec in editables for each in parse(spec, installer.name_of, editable=True)]
    if not requests:
        print_text("Nothing to install: no requirement applies to this Python and platform.")
        return {"installed": [], "extras": []}
    before = installed()
    installer.install(requests, _bounds({each.name for each in requests}), upgrade)
    after, groups = installed(), _groups()
    if missing := [each.name for each in requests if each.name not in after]:
        raise BosError(f"{missing[0]} is not in BOS's environment. Check that the installer's settings put it there.")
    for name, foreign in left_out(each.requirement for each in requests):
        _log.warning("%s asks for %s, which was left out: that project would overwrite BOS.", name, foreign)

    extras = sorted({each.extra for each in requests if each.extra})
    lines, rows = [f"Installed the extra {extra!r}." for extra in extras], []
    asked = {each.name: each for each in requests if not each.extra}
    for name in sorted(asked.keys() | {name for name in groups if before.get(name) != after.get(name)}):
        kept = before.get(name) == after[name] and not asked[name].requirement.url
        rows.append({"name": name, "version": after[name].version, "changed": not kept})
        label = f"{'Already installed:' if kept else 'Installed'} {name} {after[name].version}"
        if name in groups:
            lines.append(f"{label}, which adds {', '.join(sorted(groups[name]))}.")
        else:
            lines.append(f"{label}.")
            _log.warning("%s adds nothing to BOS: it has no entry point in bos.exts or another of BOS's groups.", name)
    print_text("\n".join([*lines, "See the extensions with `boscli ext list`, and check them with `boscli doctor`."]))
    return {"installed": rows, "extras": extras}


def uninstall(typed: Sequence[str]) -> dict[str, object]:
    installer = find_installer()
    packages, plugins = installed(), _groups().keys() - {OURS}
    needed = {each.name for _, each in walk([Requirement(OURS)], packages)} | {"pip"}
    names = list(dict.fromkeys(map(canonical_name, typed)))
    for name in names:
        if name not in packages:
            hint = did_you_mean(name, packages.keys() - needed, list_choices=False) or did_you_mean(name, plugins)
            raise ConfigError(f"There is no installed package {name!r}.{hint or ' `boscli ext list` shows what is.'}")
        if name in FOREIGN:
            raise ConfigError(f"{name} shares files with BOS, which would go too. Install BOS in a new environment.")
        if name in needed:
            raise ConfigError(f"BOS needs {name}, so nothing was removed. To turn things off: `boscli ext disable`.")
    installer.uninstall(names)
    remaining = installed()
    if kept := [name for name in names if name in remaining]:
        raise BosError(f"{kept[0]} is still there: it may be outside this environment. Remove it where it is.")
    for name, package in remaining.items():
        for each in package.needs():
            if each.name in names:
                _log.warning("%s needs %s. Uninstall it too, or install %s again.", name, each.name, each.name)
    print_text("\n".join(f"Uninstalled {name} {packages[name].version}." for name in names))
    return {"uninstalled": [{"name": name, "version": packages[name].version} for name in names]}


def _groups() -> dict[str, set[str]]:
    """Our entry-point groups, by the packages that add to them."""
    groups: dict[str, set[str]] = {}
    for entry in scan_installed().entry_points:
        groups.setdefault(canonical_name(entry.distribution), set()).add(entry.group)
    return groups


def _bounds(changing: Collection[str]) -> list[str]:
    """The versions that BOS and the other plugins need. Left alone, installers break packages that were not named."""
    packages = installed()
    staying = (_groups().keys() | {OURS}).intersection(packages).difference(changing)
    needs = [each for name in staying for each in packages[name].needs() if each.name not in (OURS, *FOREIGN)]
    return [f"{OURS}=={packages[OURS].version}", *sorted(f"{each.name}{each.specifier}" for each in needs)]
