"""Captures with their scorecards, for the command line and HTTP."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from bos.core import Services, run_in_thread
from bos.exts.evaluation.shadow.formats import Capture, Scorecard, prompt_text
from bos.exts.evaluation.shadow.storage import Store

DEFAULT_LIMIT = 20
_EXCERPT = 200
_BATCH = 16


async def each_capture(
    services: Services, chat_id: str | None = None, limit: int | None = None
) -> AsyncIterator[tuple[Capture, list[Scorecard]]]:
    """Newest first, and a few at a time: each may be large, but a thread costs more than reading a small one."""
    store = Store(services)
    names = (await run_in_thread(store.names, chat_id))[:limit]
    for start in range(0, len(names), _BATCH):
        for capture in await run_in_thread(list, store.captures(names[start : start + _BATCH])):
            yield capture, await store.scorecards(capture["id"])


async def list_captures(
    services: Services, chat_id: str | None = None, limit: int = DEFAULT_LIMIT
) -> list[dict[str, Any]]:
    return [_row(capture, cards) async for capture, cards in each_capture(services, chat_id, limit)]


async def show_capture(services: Services, capture_id: str) -> tuple[Capture, list[Scorecard]]:
    store = Store(services)
    capture = await run_in_thread(lambda: store.require(store.name_of(capture_id)))
    return capture, await store.scorecards(capture_id)


def capture_json(capture: Capture, cards: list[Scorecard]) -> dict[str, Any]:
    return {**capture, "started_at": _shown(capture["started_at"]), "scorecards": list(map(scorecard_json, cards))}


def scorecard_json(card: Scorecard) -> dict[str, Any]:
    return {**card, "created_at": _shown(card["created_at"])}


def _shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _row(capture: Capture, cards: list[Scorecard]) -> dict[str, Any]:
    replays: dict[str, str] = dict.fromkeys(capture["variants"], "waiting")
    return {
        "id": capture["id"],
        "chat_id": capture["chat_id"],
        "turn_id": capture["turn_id"],
        "started_at": _shown(capture["started_at"]),
        "agent": capture["agent"],
        "model": capture["model"],
        "task_class": capture["task_class"],
        "prompt": prompt_text(capture["prompt"])[:_EXCERPT],
        "replayable": capture["replayable"],
        "reason": capture["reason"],
        "replays": replays | {card["variant"]["name"]: card["status"] for card in cards},
    }
