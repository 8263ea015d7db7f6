"""A sandbox can guard only what exists, and a new config file or extension would run unconfined at the next start."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bos.core import Services

_SUFFIX = ".unapproved"


@contextmanager
def quarantining_new_config(services: Services) -> Iterator[None]:
    absent = [path for path in _loaded_at_start(services) if not os.path.lexists(path)]
    try:
        yield
    finally:
        for path in filter(os.path.lexists, absent):
            if path.is_relative_to(services.workspace):
                os.replace(path, aside := f"{path}.{os.urandom(3).hex()}{_SUFFIX}")
                services.registry.warn(
                    f"{path} appeared during a sandboxed command, and is now {aside}. Read it first."
                )


def _loaded_at_start(services: Services) -> list[Path]:
    # A workspace with only a bos.toml has no .bos yet. One that exists is sealed, so what appears in it is the user's.
    home = services.workspace / ".bos"
    code = [path for path in services.code_paths if not any(map(path.is_relative_to, (home, services.bos_dir)))]
    return [home, *services.config_paths, *code]
