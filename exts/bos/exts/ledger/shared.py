"""Carries lines to a `pep_run_ledger` in batches, so that no turn waits for it."""

import asyncio
from collections.abc import Iterable
from typing import Any

from bos.core import Services, describe_exception
from bos.exts.ledger.contract import RunLedger, pep_run_ledger
from bos.exts.ledger.storage import warn_of_loss

_GATHER_SECONDS = 0.02


class SharedLedger:
    def __init__(self, services: Services, name: str) -> None:
        self._services = services
        self._name = name
        self._waiting: list[dict[str, Any]] = []
        self._in_order = asyncio.Lock()

    def append(self, line: dict[str, Any]) -> None:
        if not self._waiting:
            self._services.spawn(self._send(after=_GATHER_SECONDS))
        self._waiting.append(line)

    async def read(self) -> Iterable[dict[str, Any]]:
        await self._send()
        return await (await self._ledger()).read()

    async def _ledger(self) -> RunLedger:
        ledger: RunLedger = await self._services.built(pep_run_ledger.name, self._name)
        return ledger

    async def _send(self, after: float = 0) -> None:
        await asyncio.sleep(after)
        async with self._in_order:
            lines, self._waiting = self._waiting, []
            try:
                if lines:
                    await (await self._ledger()).append(lines)
            except Exception as error:  # noqa: BLE001 - someone else's code
                warn_of_loss(self._services, describe_exception(error))


_of_open_apps: dict[Services, SharedLedger] = {}


def shared_ledger(services: Services, name: str) -> SharedLedger:
    if services not in _of_open_apps:
        _of_open_apps[services] = SharedLedger(services, name)
        services.on_close(lambda: _of_open_apps.pop(services))
    return _of_open_apps[services]
