"""What a client needs to reach the gateway."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bos.config import Workspace


class GatewayAddress(NamedTuple):
    """What `connect_to_gateway` returns."""

    url: str
    """Such as `http://127.0.0.1:8000`, with no slash at the end."""
    key: str
    workspace: "Workspace"
    """Its `workspace_dir` is the gateway's, which for a preset is the folder that it was started in."""


def connect_to_gateway(*, start: bool) -> GatewayAddress:
    """The gateway of the current workspace, with `-c` and trust applied. With `start`, one is started if none runs."""
    from pathlib import Path

    from bos.cli.gateway.client import ask_status
    from bos.cli.gateway.control import start_detached
    from bos.cli.gateway.state import NotRunning, Options, gateway_folder, settled
    from bos.cli.workspaces import current_workspace

    workspace = current_workspace()
    state = settled(folder := gateway_folder(workspace))
    if state is None:
        if not start:
            raise NotRunning(workspace.bos_dir)
        state = start_detached(Options.of(workspace)).state
    workspace.workspace_dir = Path(state.workspace_dir)
    return GatewayAddress(state.url, ask_status(folder, state).key, workspace)
