"""The index: what each module registered, remembered so that later runs need not import it."""

import contextlib
import functools
import importlib.util
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import orjson

from bos.core.cache import digest, read_cache, write_cache
from bos.core.errors import ExtensionError
from bos.core.extensions.modules import Extension, Module, ModuleState, Rank
from bos.core.extensions.points import POINT, Declaration, declared_by, program_declarations
from bos.core.extensions.stamps import Input, Stamp, files_under
from bos.core.text import clean_text

Row: TypeAlias = list[Any]
"""point, name, description, metadata, override, module"""

_SHORTEST_SECRET = 8
_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def _naming_a_hang(module: Module) -> Iterator[None]:
    message = f"Still importing {module}. To go without it, run: boscli ext disable {module.origin.short_name}"
    timer = threading.Timer(_PATIENCE_SECONDS, logging.getLogger("bos").warning, ["%s", message])
    timer.daemon = True
    if module.origin.rank > Rank.BUILT_IN:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Loading(NamedTuple):
    use_index: bool = True
    importing: Callable[[Module], contextlib.AbstractContextManager[object]] = _naming_a_hang
    """Surrounds each import. It may raise `ExtensionError` to keep the module out."""
    program: Collection[Declaration] = program_declarations.values()
    """What the program's own decorators have registered."""


class Index:
    """Covers a group of modules, and is valid or outdated as a whole, since they can import each other.

    `context` is the stamp of whatever was loaded earlier, and `inputs` are the files that are known to matter.
    """

    def __init__(self, modules: Sequence[Module], context: str, inputs: Sequence[Input], loading: Loading) -> None:
        self._importing = loading.importing
        self._imported: set[Module] = set()
        self._modules = modules
        self._context = context
        self._environment = dict(os.environ)
        self._name = "modules-" + digest(sys.path, [(each.name, each.origin.name) for each in modules])[:16]
        self._inputs = set(inputs)
        self._rows: dict[str, list[Row]] = {}
        self._seconds: dict[str, float] = {}
        self.stamp = ""
        if cached := read_cache(self._name):
            cached_inputs = {(kind, name) for kind, name in cached["inputs"]}
            if loading.use_index and self._stamp(cached_inputs).digest == cached["stamp"]:
                self._inputs, self._rows, self.stamp = cached_inputs, cached["rows"], cached["stamp"]
                self._seconds = cached["seconds"]
            else:
                _drop_outdated_bytecode(cached_inputs)

    def extensions(self) -> tuple[list[Extension], list[ModuleState]]:
        started = time.time_ns()
        imported_unobserved = set(sys.modules)
        known_before = len(self._rows)
        found: list[Extension] = []
        states = [ModuleState(module, self._seconds.get(module.name, 0)) for module in self._modules]
        for state in states:
            module = state.module
            try:
                if rows := self._rows.get(module.name):
                    own = [self._lazy(module, row) for row in rows]
                else:
                    own = self._import_now(
                        state, observe=rows is None and module.import_name not in imported_unobserved
                    )
            except ExtensionError as error:
                state.error = str(error)
                continue
            for extension in own:
                extension.import_seconds = state.import_seconds
            found += own
        if not self.stamp or len(self._rows) > known_before:
            stamp = self._stamp(self._inputs)
            self.stamp = stamp.digest
            if self._rows and stamp.settled_before(started):
                inputs = sorted(self._inputs)
                write_cache(
                    self._name, {"stamp": self.stamp, "inputs": inputs, "rows": self._rows, "seconds": self._seconds}
                )
        return found, states

    def _stamp(self, inputs: set[Input]) -> Stamp:
        return Stamp(sorted(inputs), self._environment, self._context)

    def _import_now(self, state: ModuleState, *, observe: bool) -> list[Extension]:
        from bos.core.extensions.observing import Observation, observing

        module, started = state.module, time.perf_counter()
        with self._importing(module), observing() if observe else contextlib.nullcontext(Observation()) as observation:
            try:
                declared = module.load()
            finally:  # a helper that a failed module imported stays imported, and others may use it
                self._inputs |= observation.inputs
                state.import_seconds = self._seconds[module.name] = time.perf_counter() - started
        self._inputs.update(module.own_files())
        found = _extensions_of(module, [*_points_imported_earlier(declared), *declared])
        if not observe:
            state.every_run = True
            return found
        rows = [[e.point, e.name, e.description, e.metadata, e.override, module.relative(e.module)] for e in found]
        # Many libraries ask for the current folder and do nothing with it, so it counts only where it shows.
        paths = [path for _, path in observation.inputs if not path.endswith(".py")]
        if observation.asked_for_cwd and os.getcwd() in repr([rows, paths]):
            self._inputs.add(("cwd", ""))
        # No rows means "import it on every run".
        self._rows[module.name] = rows if observation.repeatable and self._storable(rows) else []
        state.every_run = not self._rows[module.name]
        return found

    def _storable(self, rows: list[Row]) -> bool:
        """Whether JSON gives the rows back as they are, and they hold no value from the environment."""
        try:
            stored = orjson.dumps(rows)
        except orjson.JSONEncodeError:
            return False
        values = (self._environment.get(name, "").strip() for kind, name in self._inputs if kind == "env")
        secrets = (orjson.dumps(clean_text(value))[1:-1] for value in values if len(value) >= _SHORTEST_SECRET)
        return orjson.loads(stored) == rows and not any(secret in stored for secret in secrets)

    def _lazy(self, module: Module, row: Row) -> Extension:
        point, name, description, metadata, override, declaring = row
        declaring = module.absolute(declaring)
        load = functools.partial(self._import, module, declaring, point, name)
        return Extension(point, name, description, metadata, override, declaring, module.origin, load)

    def _import(self, module: Module, declaring: str, point: str, name: str) -> Declaration:
        if declaration := declared_by(declaring).get((point, name)) if module in self._imported else None:
            return declaration
        try:
            with self._importing(module):
                for companion in module.package.companions(module.name) if module.package else ():
                    with contextlib.suppress(ExtensionError):  # already reported, if it is broken
                        module._replace(name=companion).load()
                module.load()
            self._imported.add(module)
            if declaration := declared_by(declaring).get((point, name)):
                return declaration
            raise ExtensionError(f"{module} no longer registers {point} {name!r}. Run the command again.")
        except ExtensionError:
            write_cache(self._name, None)
            raise


def _points_imported_earlier(declared: list[Declaration]) -> list[Declaration]:
    """This program imported them before the app opened, so no import declares them. The next program may not."""
    owners = [each.owner for each in declared]
    points = (each for each in program_declarations.values() if each.point == POINT and each.target in owners)
    return [each for each in points if not each.module.startswith("bos.core.")]


def _extensions_of(module: Module, declared: list[Declaration]) -> list[Extension]:
    try:
        return [Extension.of(declaration, module.origin) for declaration in declared]
    except Exception as error:
        raise module.failure(error) from error


def _drop_outdated_bytecode(inputs: set[Input]) -> None:
    """Python itself misses an edit that keeps a file's size and is made within the same second."""
    for kind, name in inputs:
        for source in files_under(name) if kind == "tree" else [name] if kind == "file" else []:
            if source.endswith(".py"):
                with contextlib.suppress(OSError):
                    compiled = importlib.util.cache_from_source(source)
                    if 0 < os.stat(source).st_mtime_ns - os.stat(compiled).st_mtime_ns < 2 * 10**9:
                        os.unlink(compiled)
