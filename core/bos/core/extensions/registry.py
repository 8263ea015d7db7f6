"""One app's extensions: which one holds each name, and how it is called."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from bos.core.cache import Verdicts, digest
from bos.core.errors import BosError, ConfigError, ExtensionError, Finding, describe_exception, did_you_mean
from bos.core.expansion import Expander
from bos.core.extensions import hooks
from bos.core.extensions.installed import EntryPoint
from bos.core.extensions.modules import Extension, ModuleState, Origin, Rank
from bos.core.extensions.points import HOOK, Declaration, collecting, current_registry, require_methods
from bos.core.extensions.settings import check_settings
from bos.core.extensions.signatures import Signature, signature_of
from bos.core.sources import Sources, anchored
from bos.core.validation import Location, key_path

logger = logging.getLogger("bos")

# What pydantic makes of a setting, where a later start can do the same without it.
_PLAIN_FORMS: dict[str, Callable[[Any], Any]] = {"same": lambda value: value, "path": Path}


class Bound(NamedTuple):
    """An imported extension, with the arguments that come from its defaults, `[exts]` and the app."""

    declaration: Declaration
    signature: Signature
    kwargs: dict[str, Any]


class Registry:
    """One app's extensions."""

    expander: Expander

    def __init__(self, tables: Mapping[str, Mapping[str, Any]], sources: Sources, bos_dir: Path) -> None:
        self.tables = tables
        """`[exts]`: point, then implementation, then setting."""
        self.sources = sources
        self.stamp = ""
        self.injected: dict[str, Any] = {"bos_dir": bos_dir}
        self.findings: list[Finding] = []
        self.modules: list[ModuleState] = []
        self.disabled: list[Extension] = []
        self.entry_points: list[EntryPoint] = []
        """Those of every `bos.*` group, less the disabled packages'."""
        self.candidates: dict[tuple[str, str], dict[str, Extension]] = {}
        self.verdicts = Verdicts()
        self._winners: dict[str, dict[str, Extension]] = {}
        self._bound: dict[Extension, Bound] = {}
        self._hooks = hooks.new_manager()
        self._loaded_hooks: set[Extension] = set()

    def warn(self, message: str, *, fault: bool = True) -> None:
        """`fault` means that something configured or installed does not work, which fails `boscli doctor`."""
        if all(finding.message != message for finding in self.findings):
            self.findings.append(Finding(message, fault))
            logger.warning("%s", message)

    @property
    def warnings(self) -> list[str]:
        return [finding.message for finding in self.findings]

    def record(self, state: ModuleState) -> None:
        self.modules.append(state)
        if state.error:
            self.warn(state.error)

    @property
    def is_active(self) -> bool:
        """Whether the code that asks is running for this registry's app, as in one of its turns."""
        return current_registry.get(None) is self

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within the block, decorators and `ExtensionPoint.invoke` act on this registry."""
        token = current_registry.set(self)
        try:
            yield
        finally:
            current_registry.reset(token)

    def add(self, extensions: Iterable[Extension]) -> None:
        names = set()
        for extension in extensions:
            key = (extension.point, extension.name)
            self.candidates.setdefault(key, {})[extension.module] = extension
            names.add(key)
        for point, name in sorted(names):
            if point != HOOK:
                self._choose(point, name)

    def add_declarations(self, declarations: Iterable[Declaration]) -> None:
        """Take what was declared while the app ran. A module that it already knows keeps its origin."""
        self.add(
            Extension.of(each, Origin(Rank.PROGRAM, f"module {each.module}"))
            for each in declarations
            if each.module not in self.candidates.get((each.point, each.name), ())
        )

    def _choose(self, point: str, name: str) -> None:
        winners = self._winners.setdefault(point, {})
        winner, *others = sorted(self.candidates[point, name].values(), key=lambda e: (-e.origin.rank, e.origin))
        if others and others[0].origin.rank == winner.origin.rank:
            winners.pop(name, None)
            self.warn(self._clash(point, name))
            return
        winners[name] = winner
        if others and not winner.override:
            self.warn(
                f"{winner} replaces the one from {others[0].origin}. If that is meant, add override=True.", fault=False
            )

    def _clash(self, point: str, name: str) -> str:
        origins = sorted((each.origin for each in self.candidates[point, name].values()), key=lambda o: (-o.rank, o))
        tied = [origin for origin in origins if origin.rank == origins[0].rank]
        return (
            f"{point} {name!r} is disabled, because {' and '.join(map(str, tied))} each register it. Keep one, for "
            f"example with: boscli ext disable {tied[-1].short_name}:{name}"
        )

    def extensions(self, point: str) -> Mapping[str, Extension]:
        return self._winners.get(point, {})

    def everything(self) -> list[Extension]:
        """At every point, with those that are overridden, clash or are disabled."""
        return [*(each for claims in self.candidates.values() for each in claims.values()), *self.disabled]

    def names(self, point: str) -> list[str]:
        return sorted(self.extensions(point))

    def preferred(self, point: str) -> Extension | None:
        """For a point that the config does not choose at: a workspace's, else a package's, else the built-in one."""
        return max(self.extensions(point).values(), key=lambda each: (each.origin.rank, each.name), default=None)

    def knows(self, point: str, name: str) -> bool:
        """Whether something registered the name, even if it clashes or is disabled."""
        return (point, name) in self.candidates or any(
            (each.point, each.name) == (point, name) for each in self.disabled
        )

    def why_missing(self, point: str, name: str) -> str:
        if (point, name) in self.candidates:
            return self._clash(point, name)
        if self.knows(point, name):
            return f"{point} {name!r} is disabled. Run: boscli ext enable {name}"
        failed = " It may be in an extension that did not load." if any(each.error for each in self.modules) else ""
        return f"there is no {point} named {name!r}.{did_you_mean(name, self.extensions(point))}{failed}"

    def get(self, point: str, name: str) -> Extension:
        if extension := self.extensions(point).get(name):
            return extension
        raise ConfigError(self.why_missing(point, name))

    def table_of(self, extension: Extension) -> Mapping[str, Any]:
        table: Mapping[str, Any] = self.tables.get(extension.point, {}).get(extension.name, {})
        return table

    def settings(self, extension: Extension, table: Mapping[str, Any], location: Location) -> dict[str, Any]:
        """The checked values of a table of settings. It imports the extension only if the table is new."""

        def verdict(name: str, form: str) -> str:
            return digest(self.stamp, extension.origin, extension.point, extension.name, name, table[name], form)

        # The stamp follows only what the index does, so a verdict on anything else could go stale.
        indexed = isinstance(extension.load, functools.partial)
        values = {
            name: convert(value)
            for name, value in (table.items() if indexed else ())
            for form, convert in _PLAIN_FORMS.items()
            if verdict(name, form) in self.verdicts
        }
        if len(values) < len(table):
            values, mistakes = check_settings(extension.load(), table)
            if mistakes:
                raise ConfigError(*(self.sources.problem(key_path((*location, *at)), why) for at, why in mistakes))
            forms = {name: "path" if isinstance(value, Path) else "same" for name, value in values.items()}
            plain = (n for n, form in forms.items() if repr(values[n]) == repr(_PLAIN_FORMS[form](table[n])))
            self.verdicts.add(*(verdict(name, forms[name]) for name in plain))
        checked: dict[str, Any] = anchored(values, key_path(location), self.sources)
        return checked

    def configured(self, extension: Extension) -> dict[str, Any]:
        return self.settings(extension, self.table_of(extension), ("exts", extension.point, extension.name))

    async def bound(self, extension: Extension) -> Bound:
        """As `bind`, but a `$(command)` in a setting runs off the event loop."""
        if extension not in self._bound and self.table_of(extension) and not extension.why_unusable():
            await self.expander.in_settings(self.configured(extension), _key_of(extension))
        return self.bind(extension)

    def bind(self, extension: Extension) -> Bound:
        if (bound := self._bound.get(extension)) is None:
            if problem := extension.why_unusable():
                raise ConfigError(problem)
            declaration = extension.load()
            signature = signature_of(declaration.target)
            wanted = declaration.owner.injected_into(declaration) if declaration.owner else ()
            injected = {name: self.injected[name] for name in wanted if name in signature.parameters}
            configured = self.expander.in_settings_now(self.configured(extension), _key_of(extension))
            kwargs = {**signature.field_defaults, **declaration.defaults, **configured, **injected}
            bound = self._bound[extension] = Bound(declaration, signature, kwargs)
        return bound

    def require_settings(self, extension: Extension, given: Iterable[str]) -> None:
        """Raise if a parameter has no default and nothing supplies it."""
        bound = self.bind(extension)
        known = {*given, *bound.kwargs}
        missing = [name for name, each in bound.signature.parameters.items() if each.required and name not in known]
        if missing:
            keys = [key_path(("exts", extension.point, extension.name, name)) for name in missing]
            supplied = bound.declaration.owner.supplied if bound.declaration.owner else frozenset()
            advice = "Set it."
            if supplied and not supplied & bound.signature.parameters.keys():
                advice = (
                    f"Set it; or, if BOS should pass it, use BOS's names: {', '.join(sorted(supplied, reverse=True))}."
                )
            raise ConfigError(*(self.sources.problem(key, f"is required by {extension}. {advice}") for key in keys))

    async def invoke(self, point: str, name: str, /, **kwargs: Any) -> Any:
        """Call an extension with its settings and `kwargs`, and check the result against its point's contract."""
        extension = self.get(point, name)
        declaration, _, configured = await self.bound(extension)
        self.require_settings(extension, kwargs)
        with self.active(), blaming(str(extension)):
            result = await resolved(declaration.target(**{**configured, **kwargs}))
        require_methods(result, declaration.owner.methods if declaration.owner else (), str(extension))
        return result

    def hook(self, name: str) -> Callable[..., list[Any]] | None:
        """The caller of a hook, or None if nothing implements it. One that fails is reported, and the rest run."""
        implementations = self.candidates.get((HOOK, name))
        if not implementations:
            return None
        # pluggy calls the last registered first: the highest rank.
        for extension in sorted(implementations.values(), key=lambda each: each.origin):
            if extension not in self._loaded_hooks:
                self._loaded_hooks.add(extension)
                try:
                    hooks.register(self._hooks, self._guarded(extension), extension.module)
                except ExtensionError as error:
                    self.warn(str(error))
        caller: Callable[..., list[Any]] = getattr(self._hooks.hook, name)
        return caller

    def _guarded(self, extension: Extension) -> Callable[..., Any]:
        function = extension.load().target

        @functools.wraps(function)
        def guarded(*args: Any) -> Any:
            try:
                with collecting() as declared:
                    result = function(*args)
                    result = list(result) if inspect.isgenerator(result) else result
                # A hook may be the first to import a module whose declarations the index has given already.
                own = [each for each in declared if each.module not in self.candidates.get((each.point, each.name), ())]
                for declaration in own:
                    declaration.module = extension.module
                self.add([Extension.of(declaration, extension.origin) for declaration in own])
            except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
                self.warn(f"{extension} failed: {describe_exception(error)}")
                return False if extension.name == "bos_approval" else None  # a broken policy must not allow
            return result

        return guarded


def _key_of(extension: Extension) -> str:
    return f"exts.{extension.point}.{extension.name}"


async def resolved(value: Any) -> Any:
    return await value if value is not None and inspect.isawaitable(value) else value


class blaming:  # not a generator, which costs five times as much, many times in each turn
    """The boundary with an extension's code: anything unexpected becomes an error that names it."""

    def __init__(self, culprit: str) -> None:
        self._culprit = culprit

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if kind and isinstance(error, Exception | SystemExit) and not isinstance(error, BosError):
            raise ExtensionError(f"{self._culprit} failed: {describe_exception(error)}") from error
