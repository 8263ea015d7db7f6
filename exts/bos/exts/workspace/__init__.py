"""Workspace awareness: which files changed behind an agent's back, and what state the workspace is in."""
