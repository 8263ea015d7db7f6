"""The one way in which a call gets the user's approval, on every surface and in every subagent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from bos.core.errors import ToolError
from bos.core.llm import ToolCallRequest

if TYPE_CHECKING:
    from bos.core.contexts import TurnContext

Decision: TypeAlias = Literal["once", "chat", "deny"]
GRANTS = "approved_tools"


@dataclass(slots=True)
class ApprovalRequest:
    """A call that waits for a decision, with what to show of it."""

    call: ToolCallRequest
    reason: str
    detail: str
    """What the user should see to decide, such as a command or a diff. If it is empty, show the arguments."""
    protected: bool
    """Approving the tool by name, or for the chat, does not cover this call."""
    turn: TurnContext = field(repr=False)


Approver: TypeAlias = Callable[[ApprovalRequest], Awaitable[Decision | bool | None]]
"""None means that there is nobody to ask."""


async def obtain_approval(request: ApprovalRequest) -> None:
    """Raises `ToolError` unless a policy, an earlier answer or the user allows it."""
    root, name = request.turn.root, request.call.name
    services = root.services
    verdicts = policy(request=request) if (policy := services.registry.hook("bos_approval")) else []
    if False in verdicts:
        raise ToolError(f"{request.reason}, which a policy forbids.")
    if verdicts:
        return
    # One question at a time, so that an answer for the whole chat also settles those that wait.
    async with services.lock((GRANTS, root.chat_id)):
        granted = root.state.get(GRANTS, [])
        if name in granted and not request.protected:
            return
        decision = await services.approve(request) if services.approve else None
        if decision is None:
            setting = "skip_requests = true" if request.protected else f'allowed_tools = ["{name}"]'
            way = services.ways_to_approve.get(str(root.metadata.get("surface") or "sdk"))
            raise ToolError(
                f"{request.reason}, which needs the user's approval, and there is nobody to ask. The user can allow "
                f"it {f'with {way}, or ' if way else ''}with {setting} in [permissions]."
            )
        if decision not in (True, "once", "chat"):
            raise ToolError(f"{request.reason}, and the user did not allow it. Do not try another way to do it.")
        if decision == "chat" and not request.protected:
            await root.save_state(GRANTS, [*granted, name])
