"""Turns what the user typed into named requirements."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from bos.cli.installers.packages import FOREIGN, OURS, installed
from bos.core import ConfigError, did_you_mean
from bos.core.extensions.installed import canonical_name

_ARCHIVES = (".whl", ".tar.gz", ".zip")


class Request(NamedTuple):
    requirement: Requirement
    editable: Path | None = None
    extra: str = ""
    """The extra of ours that it came from."""

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def arguments(self) -> list[str]:
        if not self.editable:
            return [str(self.requirement)]
        return ["--editable", f"{self.editable}{self._extras}"]

    def pinned(self, version: str) -> "Request":
        """A request for the very version whose dependencies were checked."""
        return self if self.requirement.url else Request(Requirement(f"{self.name}{self._extras}=={version}"))

    @property
    def _extras(self) -> str:
        return f"[{','.join(sorted(self.requirement.extras))}]" if self.requirement.extras else ""


def parse(spec: str, name_of: Callable[[list[str]], str], *, editable: bool = False) -> Iterator[Request]:
    """`name_of` asks the installer which package a folder or URL holds."""
    requirement = None
    if not (editable or ("@" not in spec and spec.partition("[")[0].endswith(_ARCHIVES))):
        with suppress(InvalidRequirement):
            requirement = Requirement(spec)
    request = Request(requirement) if requirement else _locate(spec, name_of, editable)
    requirement = request.requirement
    requirement.name = canonical_name(requirement.name)
    if requirement.name in FOREIGN:
        raise ConfigError(
            f"{requirement.name} is another project, and would overwrite BOS. "
            "Name only the plugins: those that ask for it are installed without it."
        )
    if requirement.marker and not requirement.marker.evaluate():
        return
    requirement.marker = None
    yield from _our_extras(requirement) if requirement.name == OURS else [request]


def _locate(spec: str, name_of: Callable[[list[str]], str], editable: bool) -> Request:
    place, extras = spec, ""
    if match := re.fullmatch(r"(.+)(\[[\w, .-]*\])", spec):
        place, extras = match.groups()
    path = Path(place).expanduser().resolve()
    if editable and not (place and path.is_dir()):
        raise ConfigError(f"{spec!r} is not a folder. Give -e the folder that holds the plugin's pyproject.toml.")
    if re.fullmatch(r"[a-z][a-z+]*://\S+", place):
        url = place
    elif place and path.exists():
        url = path.as_uri()
    else:
        raise ConfigError(
            f"{spec!r} is not a requirement, an existing path or a URL. Write one such as 'bos-weather>=1' or "
            "./weather. The installer takes its options from its own environment variables and config file."
        )
    try:
        name: str = parse_wheel_filename(path.name)[0]
    except InvalidWheelFilename:
        name = name_of(["--editable", str(path)] if editable else [url])
    return Request(Requirement(f"{name}{extras} @ {url}"), path if editable else None)


def _our_extras(requirement: Requirement) -> Iterator[Request]:
    """No index has BOS, so the installed copy says what an extra needs."""
    ours = installed()[OURS]
    if requirement.url or not requirement.extras or not requirement.specifier.contains(ours.version, prereleases=True):
        raise ConfigError(
            f"This command never replaces BOS ({OURS} {ours.version}). Upgrade it the way you installed it, "
            f'or name only an extra, as "{OURS}[local]".'
        )
    known = metadata(OURS).get_all("Provides-Extra") or []
    for extra in sorted(map(canonical_name, requirement.extras)):
        if extra not in known:
            raise ConfigError(f"BOS has no extra {extra!r}.{did_you_mean(extra, known)}")
        yield from (Request(each, extra=extra) for each in ours.needs([extra]) if each not in ours.needs())
