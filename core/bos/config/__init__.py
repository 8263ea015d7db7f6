"""Finding, reading and checking a workspace's configuration."""

from bos.config.locating import PROJECT_FILES
from bos.config.workspace import NoWorkspaceError, Workspace

__all__ = ["PROJECT_FILES", "NoWorkspaceError", "Workspace"]
