"""Notices edits to the files that the gateway was built from."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import watchfiles

from bos.config.variables import envfiles
from bos.gateway import Gateway
from bos.sdk import BosApp

logger = logging.getLogger("bos.gateway")

# watchfiles has no call that blocks: its thread looks at the system's notifications once in each step.
_STEP_MILLISECONDS = 400
_SOURCE_SUFFIXES = ("", ".py", ".md", ".toml")


async def changes(gateway: Gateway, stopping: asyncio.Event, on_ready: Callable[[], None]) -> AsyncIterator[None]:
    """Yields after each burst of edits, until `stopping`. Edits made while the caller reloads make the next burst."""
    wake = asyncio.Event()
    watchers: set[asyncio.Task[None]] = set()
    retire = asyncio.Event()  # cancelling a watcher's task does not end its thread
    sources: set[Path] = set()
    is_not_litter = watchfiles.DefaultFilter()

    def matters(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if any(source.is_relative_to(path) for source in sources):
            return change != watchfiles.Change.modified or path in sources
        inside = (str(path.relative_to(source)) for source in sources if path.is_relative_to(source))
        return path.suffix in _SOURCE_SUFFIXES and any(is_not_litter(change, each) for each in inside)

    async def watch(folders: set[Path], recursive: bool, until: asyncio.Event) -> None:
        try:
            async for _ in watchfiles.awatch(
                *folders,
                watch_filter=matters,
                recursive=recursive,
                step=_STEP_MILLISECONDS,
                rust_timeout=0,
                stop_event=until,
            ):
                wake.set()
        except (OSError, RuntimeError) as error:
            logger.error("Edits in %s are not noticed: %s", ", ".join(map(str, folders)), error)

    async def follow_sources() -> None:
        """Renews every watch, since a folder may have been replaced by one of the same name."""
        nonlocal retire, sources
        sources, old, retire = _sources(gateway.current.app), retire, asyncio.Event()
        # A file is watched through its folder, since editors replace it, and it may not exist yet.
        around = {next(filter(os.path.isdir, each.parents)) for each in sources if each.parents}
        for folders, recursive in (around, False), (set(filter(os.path.isdir, sources)), True):
            if folders:
                watchers.add(task := asyncio.create_task(watch(folders, recursive, retire)))
                task.add_done_callback(watchers.discard)
        await asyncio.sleep(0)  # lets the new watches begin
        old.set()

    stop = asyncio.create_task(stopping.wait())
    stop.add_done_callback(lambda task: wake.set())
    try:
        await follow_sources()
        on_ready()
        while await wake.wait() and not stopping.is_set():
            wake.clear()
            await follow_sources()
            yield
            if _sources(gateway.current.app) != sources:
                await follow_sources()
    finally:
        stop.cancel()
        retire.set()


def _sources(app: BosApp) -> set[Path]:
    services, hook = app.services, app.registry.hook("bos_watched_paths")
    added = (Path(each).absolute() for result in (hook(services=services) if hook else ()) for each in result)
    paths = [*services.config_paths, *services.code_paths, *envfiles(app.workspace), *added]
    # Both a link and what it points to.
    return {each for path in paths for each in (path.parent.resolve() / path.name, path.resolve())}
