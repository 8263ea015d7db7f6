"""The checkpoints of the file tools, as `boscli chats` reaches them."""

from pathlib import Path

from bos.core import Services, hookimpl
from bos.exts.tools.checkpoints import Checkpoints
from bos.exts.tools.contract import pep_checkpoints


@pep_checkpoints(name="FileCheckpoints")
def file_checkpoints(bos_dir: Path) -> Checkpoints:
    """Copies of files from before WriteFile and EditFile changed them."""
    return Checkpoints(bos_dir)


@hookimpl
def bos_chat_deleted(services: Services, chat_id: str) -> None:
    Checkpoints(services.bos_dir).forget(chat_id)
