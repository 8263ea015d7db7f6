"""Files that may decide what gets run. Approving a tool by name, or for the chat, does not cover them."""

import os
from collections.abc import Iterator

from bos.config import PROJECT_FILES
from bos.core import Services, cache_folder, config_folder, data_folder
from bos.exts.tools.path_policy import AUTHORED_FOLDERS, PathPolicy, is_within

CONFIG_NAMES = frozenset((".bos", *PROJECT_FILES))
"""What BOS loads from any folder that it is started in."""
_NAMES = {".git", *CONFIG_NAMES}


def is_protected(services: Services, policy: PathPolicy, path: str) -> bool:
    """Whether it is so as it was spelt, or where it leads. Case is ignored, as the file system may do."""
    real = policy.resolve(path)
    if not is_within(real, policy.workspace):  # installed extensions are there, and so is ~/.bashrc
        return True
    spelt = os.path.normpath(os.path.join(policy.workspace, os.path.expanduser(path)))
    places = [each.casefold() for place in _places(services, policy) for each in (place, os.path.realpath(place))]
    return any(
        not _NAMES.isdisjoint(each.split(os.sep)) or any(is_within(each, place) for place in places)
        for each in (real.casefold(), spelt.casefold())
    )


def _places(services: Services, policy: PathPolicy) -> Iterator[str]:
    yield from (*policy.private_paths, policy.outputs)
    yield from map(str, (config_folder(), data_folder(), cache_folder()))
    # Each of these may be a link to a place with an ordinary name.
    yield from (os.path.join(policy.workspace, name) for name in (*_NAMES, ".git/hooks", ".git/config"))
    yield from (str(services.path(name)) for name in AUTHORED_FOLDERS)
    folders = [policy.bos_dir, *map(str, (services.path("."), *services.code_paths))]
    yield from (file for state in services.registry.modules if os.path.isabs(file := state.module.origin.name))
    # A folder that holds the workspace would protect the user's whole project.
    yield from (folder for folder in folders if not is_within(policy.workspace, os.path.realpath(folder)))
