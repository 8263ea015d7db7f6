"""Adds to a chat while no turn runs in it."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from bos.core import (
    ChatRecord,
    Request,
    Services,
    state_in,
)
from bos.sdk.chat_lookup import read_chat


async def change_state(services: Services, chat_id: str, key: str, change: Callable[[Any], Any]) -> Any:
    """Between turns, replace a value that a turn would save with `save_state`. `change` gets it, or None."""
    async with services.holding_chat(chat_id):
        value = change(state_in(await read_chat(services, chat_id)).get(key))
        await join_last_turn(services, chat_id, {"role": "system", "content": ""}, {"state": {key: value}})
    return value


@contextlib.asynccontextmanager
async def adding_turn(
    services: Services, chat_id: str, prompt: str, answer: str, metadata: Mapping[str, Any]
) -> AsyncIterator[str]:
    """Store a turn that ran elsewhere, if the block succeeds. It gets the turn's id, and no other turn runs meanwhile.

    The chat may be new. `metadata` is stored with the prompt.
    """
    async with services.holding_chat(chat_id):
        records, turn_id = await services.chat_store.read(chat_id), os.urandom(8).hex()
        last = records[-1]["metadata"].get("chat_revision") if records else 0
        revision = last + 1 if isinstance(last, int) else 1
        yield turn_id
        added: list[ChatRecord] = [
            {
                "llm_message": {"role": role, "content": services.secrets.redact(text)},
                "created_at": datetime.now(UTC).isoformat(),
                "turn_id": turn_id,
                "is_summary": False,
                "metadata": {"agent": metadata.get("agent"), **more, "chat_revision": revision},
            }
            for role, text, more in (("user", prompt, metadata), ("assistant", answer, {}))
        ]
        await services.chat_store.append(chat_id, added)


async def charge_chat(services: Services, chat_id: str, requests: Sequence[Request]) -> None:
    """Count requests that were made elsewhere in a stored chat's totals, and so against its budget."""
    async with services.holding_chat(chat_id):
        spent = [request._asdict() for request in requests]
        await join_last_turn(services, chat_id, {"role": "system", "content": ""}, {"spent": spent})


async def join_last_turn(services: Services, chat_id: str, message: dict[str, Any], metadata: dict[str, Any]) -> None:
    if records := await services.chat_store.read(chat_id):
        note: ChatRecord = {
            "llm_message": message,
            "created_at": datetime.now(UTC).isoformat(),
            "turn_id": records[-1]["turn_id"],
            "is_summary": False,
            "metadata": {**metadata, "chat_revision": records[-1]["metadata"].get("chat_revision")},
        }
        await services.chat_store.append(chat_id, [note])
