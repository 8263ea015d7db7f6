"""Finding, reading and checking a workspace's configuration."""

from bos.config.workspace import NoWorkspaceError, Workspace

__all__ = ["NoWorkspaceError", "Workspace"]
