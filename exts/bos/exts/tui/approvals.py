"""A chat's open requests for approval, asked one at a time."""

from functools import partial
from typing import TYPE_CHECKING

from bos.exts.tui.client import Frame
from bos.exts.tui.dialogs import Approval

if TYPE_CHECKING:
    from bos.exts.tui.app import ChatApp


class Approvals:
    def __init__(self, app: "ChatApp") -> None:
        self._app = app
        self._open: dict[str, Frame] = {}
        self._dialog: Approval | None = None

    def follow(self, frame: Frame) -> None:
        match frame["type"]:
            case "loaded":
                self._open.clear()
            case "approval":
                self._open[frame["id"]] = frame
            case "approval_closed":
                self._open.pop(frame["id"], None)
        self._ask_next()

    def _ask_next(self) -> None:
        if self._dialog:
            if self._dialog.frame["id"] not in self._open:
                self._dialog.close()
        elif self._open and self._app.online.is_set():  # before that, frames are replayed and may be out of date
            self._dialog = Approval(frame := next(iter(self._open.values())))
            self._app.push_screen(self._dialog, partial(self._decided, frame["id"]))

    def _decided(self, approval_id: str, decision: str | None) -> None:
        self._app.start(partial(self._answer, approval_id, decision))

    async def _answer(self, approval_id: str, decision: str | None) -> None:
        try:
            if decision:
                await self._app.request("POST", f"/api/approvals/{approval_id}", {"decision": decision})
                self._open.pop(approval_id, None)
        finally:  # an answer that did not arrive is asked for again
            self._dialog = None
            if self._app.is_running:
                self._ask_next()
