"""Opens a workspace in a child process, so that a plugin that hangs, crashes or exits is named instead of obeyed."""

import logging
import multiprocessing
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TypeVar

from bos import posix
from bos.cli.console import progress
from bos.cli.event_loop import run
from bos.config import Workspace
from bos.core import BosError, ExtensionError, Finding, describe_exception
from bos.core.extensions.index import Loading
from bos.core.extensions.modules import Module, Rank
from bos.sdk.examined import ExaminedApp

T = TypeVar("T")

_PATIENCE_SECONDS = 3
_LIMIT_SECONDS = 30


def examine(
    workspace: Workspace,
    look: Callable[[ExaminedApp], Awaitable[T]],
    *,
    use_index: bool = True,
    may_import: bool = True,
) -> tuple[T, list[Finding]]:
    """What `look` returns, and all that was found wrong on the way."""
    fatal: dict[str, str] = {}
    while True:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = posix.forked(_child, theirs, workspace, look, use_index, fatal if may_import else None)
        theirs.close()
        importing = None
        try:
            while _has_news(ours, importing):
                kind, value = ours.recv()
                if kind == "error":
                    raise value
                if kind == "result":
                    child.join(_PATIENCE_SECONDS)  # plugins are torn down
                    result: tuple[T, list[Finding]] = value
                    return result
                importing = value
            fate = f"did not end within {_LIMIT_SECONDS} s"
        except EOFError:
            child.join()
            fate = f"ended the process with status {child.exitcode}"
        finally:
            child.kill()
            child.join()
            ours.close()
        if importing is None or importing in fatal:
            raise ExtensionError(f"Setting up an extension {fate}. Find it with `boscli ext list` and `ext disable`.")
        fatal[importing] = fate


def _has_news(connection: Connection, importing: str | None) -> bool:
    if connection.poll(_PATIENCE_SECONDS):
        return True
    if importing:
        progress(f"Still importing {importing}…")
    return connection.poll(_LIMIT_SECONDS - _PATIENCE_SECONDS)


def _child(
    parent: Connection,
    workspace: Workspace,
    look: Callable[[ExaminedApp], Awaitable[object]],
    use_index: bool,
    fatal: dict[str, str] | None,
) -> None:
    @contextmanager
    def importing(module: Module) -> Iterator[None]:
        if fatal is None and module.origin.rank > Rank.BUILT_IN:
            raise ExtensionError(f"{module} is not in the index.")
        if fate := (fatal or {}).get(str(module)):
            raise module.failure(ExtensionError(f"its import {fate}"))
        parent.send(("importing", str(module)))
        try:
            yield
        finally:
            parent.send(("importing", None))

    async def main() -> None:
        async with ExaminedApp(workspace, Loading(use_index, importing)) as app:
            result = await look(app)
            parent.send(("result", (result, [*app.registry.findings, *app.faults])))

    os.dup2(2, 1)  # what plugins print is not part of the report
    logging.getLogger("bos").addHandler(logging.NullHandler())
    try:
        run(main())
    except Exception as error:  # noqa: BLE001 - raised again in the parent
        parent.send(
            ("error", error if type(error).__module__.startswith("bos.") else BosError(describe_exception(error)))
        )
    except KeyboardInterrupt:
        pass
