"""A sandbox can guard only the files that exist, and a new config file would run unconfined at the next start."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bos.core import Services

_SUFFIX = ".unapproved"


@contextmanager
def quarantining_new_config(services: Services) -> Iterator[None]:
    absent = [path for path in services.config_paths if not os.path.lexists(path)]
    try:
        yield
    finally:
        for path in filter(os.path.lexists, absent):
            if path.is_relative_to(services.workspace):
                os.replace(path, aside := f"{path}.{os.urandom(3).hex()}{_SUFFIX}")
                services.registry.warn(
                    f"{path} appeared during a sandboxed command, and is now {aside}. Read it first."
                )
