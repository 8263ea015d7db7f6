"""What the part of a model string after `local/` refers to."""

import os
import re
from pathlib import Path

from bos.core import ProviderError, Services
from bos.exts.providers.local._cache import Entry

_REPOSITORY = re.compile(r"(?P<repo>\w[\w.-]{0,95}/\w[\w.-]{0,95})(:(?P<variant>.{1,200}))?")


def resolve(model: str, services: Services) -> Path | Entry:
    """The model's file, or the cache entry that has yet to be filled.

    The spelling alone tells a repository from a path, so a file in the workspace cannot stand in for a repository.
    """
    name = _REPOSITORY.fullmatch(model)
    if name and (name["variant"] or not model.lower().endswith(".gguf")):
        entry = Entry(name["repo"], name["variant"])
        return entry.find() or entry
    folders = (services.path("."), services.bos_dir, services.workspace)
    places = dict.fromkeys(os.path.join(folder, os.path.expanduser(model)) for folder in folders)
    for place in places:
        if os.path.isfile(place):
            return Path(place)  # not resolved: the other parts of a split model lie beside a link, not its target
    raise ProviderError(
        f"There is no model file at {' or '.join(places)}. "
        "Write local/<path of a GGUF file>, or local/<owner>/<repository> for a model on Hugging Face."
    )
