import os
from contextlib import asynccontextmanager

import pytest

from support.gateways import gateway


@pytest.fixture
def token(monkeypatch):
    """Another for each test, since the emulator keeps its bots apart by token."""
    monkeypatch.setenv("MY_BOT", value := f"42:{os.urandom(12).hex()}")
    return value


@pytest.fixture
def bot(server, token, monkeypatch):
    """Opens a gateway whose channel uses the Bot API at a URL."""
    monkeypatch.setattr("bos.exts.telegram.outgoing.EDIT_SECONDS", 0.02)
    monkeypatch.setattr("bos.exts.telegram.api.FIRST_BACKOFF", 0.02)

    @asynccontextmanager
    async def opened(url, users=(1, 2), actors=("main",)):
        settings = {"token_env": "MY_BOT", "base_url": url, "allowed_users": list(users)}
        runtime = {
            "actors": {name: {"agent": "BOS", "display_name": name.title()} for name in actors},
            "channels": [{"type": "TelegramChannel", "channel_id": "tg", "settings": settings}],
        }
        async with gateway({"runtime": runtime}) as client:
            yield client

    return opened
