"""Finding, reading and checking a workspace's configuration."""

from bos.config.editing import layer_to_edit, save_value, with_value
from bos.config.workspace import NoWorkspaceError, Workspace

__all__ = ["NoWorkspaceError", "Workspace", "layer_to_edit", "save_value", "with_value"]
