"""Runs the shell commands of outcome hooks."""

import asyncio
import json

from bos.core import BosError, Services, printable
from bos.exts.automation.rules.events import Event
from bos.exts.automation.rules.listeners import Listener
from bos.exts.automation.rules.settings import TIMEOUT_SECONDS
from bos.exts.shell.contract import run_with_input

IN_HOOK = "BOS_OUTCOME_HOOK"
_MAX_RUNNING = 4
_MAX_UNFINISHED = 100
_KEPT_BYTES = 65_536
_SHOWN_CHARACTERS = 500


class Commands:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._slots = asyncio.Semaphore(_MAX_RUNNING)
        self._unfinished = 0

    async def run(self, hook: Listener, event: Event) -> None:
        """Raises `BosError` unless the command succeeds."""
        if self._services.env.get(IN_HOOK):  # a hook that runs `boscli ask` would otherwise never stop
            return
        if self._unfinished >= _MAX_UNFINISHED:
            raise BosError(f"{_MAX_UNFINISHED} commands are unfinished, so an event is skipped. Make them quicker.")
        self._unfinished += 1
        try:
            async with self._slots:
                await self._run(hook, event)
        finally:
            self._unfinished -= 1

    async def _run(self, hook: Listener, event: Event) -> None:
        services, timeout = self._services, hook.table.get("timeout_seconds", TIMEOUT_SECONDS)
        argv, env = ["/bin/sh", "-c", hook.table["command"]], {**services.env, IN_HOOK: hook.event}
        line = json.dumps(event, ensure_ascii=False) + "\n"
        code, output = await run_with_input(argv, services.workspace, env, timeout, line, kept_bytes=_KEPT_BYTES)
        if code != 0:
            ending = f"ran past its timeout_seconds ({timeout:g})" if code is None else f"exited with {code}"
            said = printable(services.secrets.redact(output).strip()[-_SHOWN_CHARACTERS:])
            raise BosError(f"The command {ending}{': ' if said else '.'}{said}")
