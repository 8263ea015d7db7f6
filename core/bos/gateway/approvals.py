"""Requests for approval that wait for a person on some surface."""

import asyncio
import os
from collections.abc import Callable
from typing import NamedTuple

from bos.core import ApprovalRequest, Decision
from bos.gateway.hub import Frame
from bos.gateway.messages import Refusal

PATIENCE_SECONDS = 900


class _Open(NamedTuple):
    frame: Frame
    answer: asyncio.Future[Decision]


class Approvals:
    def __init__(self) -> None:
        self._open: dict[str, _Open] = {}

    async def ask(self, publish: Callable[[Frame], None], request: ApprovalRequest) -> Decision | None:
        approval_id = os.urandom(8).hex()
        arguments = request.turn.services.secrets.masked_text(request.call.arguments, known_only=True)
        frame: Frame = {
            "type": "approval",
            "id": approval_id,
            "agent": request.turn.agent_name,
            "call": {"id": request.call.id, "name": request.call.name, "arguments": arguments},
            "reason": request.reason,
            "detail": request.detail,
            "protected": request.protected,
        }
        waiting = self._open[approval_id] = _Open(frame, asyncio.get_running_loop().create_future())
        publish(frame)
        decision = None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                decision = await waiting.answer
        except TimeoutError:
            pass  # as if there were nobody to ask
        finally:
            del self._open[approval_id]
            publish({"type": "approval_closed", "id": approval_id, "decision": decision})
        return decision

    async def until_none_is_open(self) -> None:
        while answers := [each.answer for each in self._open.values() if not each.answer.done()]:
            await asyncio.wait(answers)

    def pending(self, chat_id: str | None = None) -> list[Frame]:
        return [each.frame for each in self._open.values() if chat_id in (None, each.frame["chat_id"])]

    def answer(self, approval_id: str, decision: Decision) -> None:
        waiting = self._open.get(approval_id)
        if waiting is None or waiting.answer.done():
            raise not_open(approval_id)
        waiting.answer.set_result(decision)

    async def confirm(self, approval_id: str, decision: Decision) -> None:
        """Answer, and return once the turn has this answer."""
        self.answer(approval_id, decision)


def not_open(approval_id: str) -> Refusal:
    return Refusal(404, f"No approval {approval_id!r} is open. It was answered, or its turn has ended.")
