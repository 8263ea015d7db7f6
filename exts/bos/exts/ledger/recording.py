"""Adds a line to the ledger when a turn starts, and one when it ends. Both are on the turn's path."""

import asyncio
import functools
import os
import time
from typing import Any
from weakref import WeakKeyDictionary

from bos.core import AbortTurn, Request, Services, StoreError, TurnContext, TurnEvent, hookimpl
from bos.exts.ledger.storage import VERSION, journal_of, shared_ledger_of, warn_of_loss
from bos.posix import process_mark

_own_mark = functools.cache(process_mark)
# By a turn's spending, which includes its subagents': their requests, which their own rows account for.
_delegated: WeakKeyDictionary[object, list[list[Request]]] = WeakKeyDictionary()


@hookimpl
def bos_run_event(event: TurnEvent, turn: TurnContext) -> None:
    """Keeps a row for each turn, for `boscli runs`."""
    root, parent = turn.root, turn.parent
    # Each line names its turn in full, since the other may be rotated away.
    line: dict[str, Any] = {
        "chat": turn.chat_id,
        "turn": turn.turn_id,
        "agent": turn.agent_name,
        "surface": str(root.metadata.get("surface") or "sdk")[:40],
        "model": turn.model,
    }
    if parent:
        line["parent"] = parent.chat_id, parent.turn_id, root.chat_id
    if event.type == "turn_start":
        line["process"] = (pid := os.getpid()), _own_mark(pid)
        if parent:
            _delegated.setdefault(parent.spending, []).append(turn.spending.requests)
    else:
        delegated = {id(request) for requests in _delegated.pop(turn.spending, ()) for request in requests}
        line["requests"] = [tuple(request) for request in turn.spending.requests if id(request) not in delegated]
        if event.result:
            line.update(status="completed", reason=event.result.finish_reason)
        else:  # not the message, which may quote the prompt
            line.update(status=_status_after(turn.error), reason=type(turn.error).__name__)
    _append(turn.services, line)


@hookimpl
def bos_chat_deleted(services: Services, chat_id: str) -> None:
    """Marks the chat's rows. They stay, since they hold none of its text and the money was spent."""
    _append(services, {"deleted": chat_id})


def _status_after(error: BaseException | None) -> str:
    if isinstance(error, asyncio.CancelledError | KeyboardInterrupt):
        return "cancelled"
    return "aborted" if isinstance(error, AbortTurn) else "failed"


def _append(services: Services, line: dict[str, Any]) -> None:
    try:
        (shared_ledger_of(services) or journal_of(services)).append({"v": VERSION, "time": time.time(), **line})
    except StoreError as error:
        warn_of_loss(services, str(error))
