"""A module that may register extensions: where it is from, and its all-or-nothing import."""

import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from bos.core.errors import ExtensionError, describe_exception
from bos.core.extensions.installed import EntryPoint
from bos.core.extensions.local_files import LocalPackage
from bos.core.extensions.points import Declaration, collecting, declared_by
from bos.core.extensions.stamps import Input


class Rank(IntEnum):
    """The higher wins a name."""

    BUILT_IN = 0
    PACKAGE = 1
    WORKSPACE = 2
    PROGRAM = 3


class Origin(NamedTuple):
    rank: Rank
    name: str
    """A distribution, a module or a file."""
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".rstrip()

    @property
    def kind(self) -> str:
        """One of "built-in", "package", "workspace" and "program"."""
        return self.rank.name.lower().replace("_", "-")

    @property
    def short_name(self) -> str:
        """What `disabled_extensions` knows it by."""
        return os.path.basename(self.name)


@dataclass(eq=False, slots=True)
class Extension:
    """One implementation at one point. All but `load()` is known without importing it."""

    point: str
    name: str
    description: str
    metadata: dict[str, Any]
    override: bool
    module: str
    origin: Origin
    load: Callable[[], Declaration] = field(repr=False)
    import_seconds: float = 0

    @classmethod
    def of(cls, declaration: Declaration, origin: Origin) -> "Extension":
        d = declaration
        return cls(d.point, d.name, *d.summary, d.override, d.module, origin, lambda: declaration)

    def __str__(self) -> str:
        return f"{self.point} {self.name!r} from {self.origin}"

    def why_unusable(self) -> str | None:
        """Set if a module that its `requires` option names is not installed."""
        for module, requirement in self.metadata.get("requires", {}).items():
            if not (sys.modules[module] if module in sys.modules else importlib.util.find_spec(module)):
                return f'{self} needs the module {module}. Run: boscli ext install "{requirement}"'
        return None


class Module(NamedTuple):
    """`name` is relative to `package` for a workspace's file, whose package has another name in each app."""

    name: str
    origin: Origin
    entry_point: EntryPoint | None = None
    package: LocalPackage | None = None

    def __str__(self) -> str:
        return f"{self.name} of {self.origin}" if self.entry_point else str(self.origin)

    @property
    def import_name(self) -> str:
        return self.absolute(self.name)

    def absolute(self, name: str) -> str:
        return (self.package.name + name).rstrip(".") if self.package and name.startswith(".") else name

    def relative(self, name: str) -> str:
        package, _, rest = name.partition(".")
        return f".{rest}" if self.package and package == self.package.name else name

    def load(self) -> list[Declaration]:
        """Import it, and return what it declared. A failure raises `ExtensionError` and leaves nothing behind."""
        with collecting() as declared:
            try:
                if self.entry_point:
                    target = self.entry_point.load()
                    if inspect.isfunction(target) and not (declared or declared_by(self.name)):
                        raise ExtensionError(
                            f"its entry point names the function {target.__name__}, which BOS does not call. "
                            "Use the decorators at the top level of the module."
                        )
                else:
                    importlib.import_module(self.import_name)
                _refuse_repeats(declared)
            except (Exception, SystemExit) as error:
                # A helper that registered something must run again if a healthy module imports it.
                for name in {declaration.module for declaration in declared}:
                    _forget(name)
                raise self.failure(error) from error
        # Python runs a module once, so what its import declared is kept for later apps.
        own = declared_by(self.import_name).values()
        first: list[Declaration] = vars(sys.modules[self.import_name]).setdefault("__bos_import__", declared or [*own])
        return first

    def failure(self, error: BaseException) -> ExtensionError:
        cause = " ".join(re.sub(r"\b_bos_local_\d+", "", describe_exception(error)).split())
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        advice = f"{'Install' if missing else 'Fix'} it, or run: boscli ext disable {self.origin.short_name}"
        if missing and self.entry_point and f"{self.name}.".startswith(f"{missing}."):
            cause, advice = f"there is no module {missing}", "Correct the package's entry point, and install it again."
        if missing and self.package and Path(self.origin.name).with_name(f"{missing}.py").exists():
            advice = f"Import a file beside it as `from . import {missing}`."
        return ExtensionError(f"{self} did not load: {cause}{'' if cause.endswith(('.', '?')) else '.'} {advice}")

    def own_files(self) -> list[Input]:
        """The outermost regular package around an imported module, or else its one file."""
        parts = self.import_name.split(".")
        for end in range(1, len(parts) + 1):
            module = sys.modules.get(".".join(parts[:end]))
            if file := getattr(module, "__file__", None):
                return [("tree", folder) for folder in getattr(module, "__path__", ())] or [("file", file)]
        return []


@dataclass(slots=True)
class ModuleState:
    """What became of a module in this app."""

    module: Module
    import_seconds: float = 0
    every_run: bool = False
    """Whether the index cannot stand in for it."""
    error: str | None = None
    disabled: bool = False


def _forget(name: str) -> None:
    module = sys.modules.pop(name, None)
    parent, _, attribute = name.rpartition(".")
    if module and getattr(sys.modules.get(parent), attribute, None) is module:
        delattr(sys.modules[parent], attribute)


def _refuse_repeats(declared: list[Declaration]) -> None:
    counts = Counter((each.module, each.point, each.name) for each in declared if not each.override)
    for (_, point, name), count in counts.items():
        if count > 1:
            raise ExtensionError(f"it registers {point} {name!r} twice. Rename one.")
