"""A sandbox can guard only what exists, and a new config file or extension would run unconfined at the next start."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from bos.core import Services, run_in_thread
from bos.exts.tools.contract import CONFIG_NAMES

_SUFFIX = ".unapproved"
_Found = set[tuple[Path, str, bool]]
"""Each path, where it leads, and whether that exists: a link is new if either has changed."""


@asynccontextmanager
async def quarantining_new_config(services: Services) -> AsyncIterator[None]:
    before = await run_in_thread(_loaded_at_start, services)
    try:
        yield
    finally:
        try:
            await run_in_thread(_set_aside_new, services, before)
        except asyncio.CancelledError:  # the process may end before that thread does
            _set_aside_new(services, before)
            raise


def config_under(workspace: Path) -> Iterator[Path]:
    """In ignored folders too, since the workspace's trust covers them."""
    waiting = [str(workspace)]
    while waiting:
        try:
            with os.scandir(folder := waiting.pop()) as entries:
                for entry in entries:
                    if entry.name.lower() in CONFIG_NAMES:
                        yield Path(entry.path)
                    elif entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
        except OSError:
            if folder != str(workspace) and os.access(folder, os.X_OK):  # BOS could load what cannot be listed
                yield Path(folder)


def _loaded_at_start(services: Services) -> _Found:
    # A .bos that exists is sealed, so what appears in it is the user's.
    homes = services.workspace / ".bos", services.bos_dir
    code = [path for path in services.code_paths if not any(map(path.is_relative_to, homes))]
    paths = [*config_under(services.workspace), *services.config_paths, *code]
    return {(path, os.path.realpath(path), os.path.exists(path)) for path in paths if os.path.lexists(path)}


def _set_aside_new(services: Services, before: _Found) -> None:
    for path, *_ in sorted(_loaded_at_start(services) - before, reverse=True):  # what is in a folder, then the folder
        if path.is_relative_to(services.workspace):
            try:
                outcome = f"is now {_set_aside(path)}. Read it before you rename it back"
            except FileNotFoundError:  # another command's end came first
                continue
            except OSError as error:
                outcome = f"cannot be renamed: {error.strerror}. Read or delete it before you run BOS there"
            services.registry.warn(f"{path} appeared during a sandboxed command, and {outcome}.")


def _set_aside(path: Path) -> Path:
    if not os.access(path.parent, os.W_OK):
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IWUSR)
    return path.replace(f"{path}.{os.urandom(3).hex()}{_SUFFIX}")
