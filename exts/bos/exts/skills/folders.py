"""Which folder holds each skill."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bos.core import Services

PACKAGES = "__builtin__"
DEFAULT_DIRS = (PACKAGES, "skills")


def find_skill_files(skill_dirs: Sequence[str], services: Services) -> dict[str, str]:
    """Each name's `SKILL.md`. A configured folder beats a package, and a clash between equals disables the name."""
    packaged = _by_name(list(_package_roots(services)) if PACKAGES in skill_dirs else [], services)
    configured = _by_name(list(_configured_roots(skill_dirs, services)), services)
    files = {}
    for name, (file, *rivals) in sorted({**packaged, **configured}.items()):
        if rivals:
            services.registry.warn(
                f"The skill {name!r} is disabled, because {' and '.join([file, *rivals])} each define it. "
                "Rename one, or disable its package with `boscli ext disable`."
            )
        else:
            files[name] = file
    return files


def _package_roots(services: Services) -> Iterator[str]:
    for entry in services.registry.entry_points:
        if entry.group == "bos.skills":
            if not (folders := entry.folders()):
                services.registry.warn(
                    f"{entry.distribution} {entry.version}: the bos.skills entry point names {entry.module}, which is "
                    "not a package on disk. Fix it, and install the package again."
                )
            yield from map(str, folders)


def _configured_roots(skill_dirs: Sequence[str], services: Services) -> Iterator[str]:
    for entry in skill_dirs:
        root = os.path.normpath(services.path(entry, "skill_dirs"))
        if entry != PACKAGES and os.path.isdir(root):
            yield root
        elif os.path.normpath(entry) not in DEFAULT_DIRS:
            services.registry.warn(f"skill_dirs: {root} is not a folder. Fix the path.")


def _by_name(roots: list[str], services: Services) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for root in sorted(set(map(os.path.realpath, roots))):
        try:
            names = os.listdir(root)
        except OSError as error:
            services.registry.warn(f"The skills in {root} cannot be listed: {error.strerror}. Check its permissions.")
            continue
        if skill_file(root):
            services.registry.warn(f"{skill_file(root)} is ignored. Move it to a folder of its own inside {root}.")
        for name in names:
            if not name.startswith((".", "_")) and (file := skill_file(os.path.join(root, name))):
                files = found.setdefault(name, [])
                if not any(os.path.realpath(file) == os.path.realpath(other) for other in files):
                    files.append(file)
    return found


def skill_file(folder: str) -> str | None:
    """Its SKILL.md, in any letter case."""
    if os.path.isfile(usual := f"{folder}{os.sep}SKILL.md"):
        return usual
    with suppress(OSError):
        spellings = (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.lower() == "skill.md")
        return next(filter(os.path.isfile, spellings), None)
    return None
