"""Approvals that wait on any node, to be answered on this one."""

import asyncio
from collections.abc import Callable

from bos.core import Decision
from bos.gateway.approvals import Approvals, not_open
from bos.gateway.cluster.board import Board
from bos.gateway.hub import Frame, Hub
from bos.gateway.messages import Refusal

_CONFIRM_SECONDS = 10


class SharedApprovals(Approvals):
    def __init__(self, board: Board, hub: Hub, send: Callable[..., None]) -> None:
        super().__init__()
        self._board, self._hub, self._send = board, hub, send

    def pending(self, chat_id: str | None = None) -> list[Frame]:
        frames = {each["id"]: each for each in (*super().pending(), *self._board.approvals())}
        return [each for each in frames.values() if chat_id in (None, each["chat_id"])]

    def answer(self, approval_id: str, decision: Decision) -> None:
        if approval_id in self._open:
            super().answer(approval_id, decision)
        else:
            self._send("decided", approval_id=self._frame(approval_id)["id"], decision=decision)

    def decided(self, approval_id: str, decision: Decision) -> None:
        """On another node."""
        if (waiting := self._open.get(approval_id)) and not waiting.answer.done():
            waiting.answer.set_result(decision)

    async def confirm(self, approval_id: str, decision: Decision) -> None:
        """Two people may answer at once on two nodes, and the one who lost must know."""
        with self._hub.listening(f"message:{self._frame(approval_id)['message_id']}") as subscription:
            self.answer(approval_id, decision)
            try:
                async with asyncio.timeout(_CONFIRM_SECONDS):
                    while frames := await subscription.take():
                        for frame in frames:
                            if frame["type"] == "approval_closed" and frame["id"] == approval_id:
                                if frame["decision"] != decision:
                                    raise not_open(approval_id)
                                return
            except TimeoutError:
                pass
        raise Refusal(
            504, "The node that asked has not confirmed the answer. If the approval stays open, answer again."
        )

    def _frame(self, approval_id: str) -> Frame:
        for frame in self.pending():
            if frame["id"] == approval_id:
                return frame
        raise not_open(approval_id)
