"""Writes each open app's log."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from bos.core import Services, TurnContext, TurnEvent, hookimpl
from bos.exts.logs.contract import journal_of, now, open_logs, write_entry

_MAX_TEXT = 8000
_NOT_EXTRA = {*vars(logging.LogRecord("", 0, "", 0, "", (), None)), "message", "asctime"}
_BOS = logging.getLogger("bos")


@hookimpl
def bos_register_extensions(services: Services) -> None:
    """Keeps what the `bos` loggers say, for `boscli logs`."""
    open_logs[services] = journal_of(services)
    _tap.add(services)
    services.on_close(lambda: _tap.remove(services))


@hookimpl
def bos_run_event(event: TurnEvent, turn: TurnContext) -> None:
    """Logs each failed turn."""
    # Not through a logger: the caller gets the error too, and a terminal would show it twice.
    if event.type == "error":
        cancelled = isinstance(turn.error, asyncio.CancelledError | KeyboardInterrupt)
        fields = {"chat_id": turn.chat_id, "turn_id": turn.turn_id, "agent": turn.agent_name, "model": turn.model}
        fields |= {"logger": "bos.turn", "error": type(turn.error).__name__}
        _write(turn.services, "info" if cancelled else "error", event.text, fields)


def _write(services: Services, level: str, message: str, fields: Mapping[str, Any]) -> None:
    def safe(value: object) -> object:
        # The kernel redacts a record's message, but not its fields or its traceback.
        plain = value is None or isinstance(value, int | float)
        return value if plain else services.secrets.redact(str(value))[:_MAX_TEXT]

    write_entry(services, level, safe(message), {key: safe(value) for key, value in fields.items()}, now())


class _Tap(logging.Handler):
    """One for the process. It lowers the `bos` logger to INFO, and passes on only what would have passed without it."""

    def __init__(self) -> None:
        super().__init__()
        self._apps: list[Services] = []
        self._lowered_to: int | None = None

    def add(self, services: Services) -> None:
        if not self._apps:
            self._lowered_to = None if _BOS.level else min(logging.INFO, logging.root.level or 1)
            if self._lowered_to:
                _BOS.setLevel(self._lowered_to)
            _BOS.addHandler(self)
        self._apps = [*self._apps, services]

    def remove(self, services: Services) -> None:
        self._apps = [each for each in self._apps if each is not services]
        if not self._apps:
            _BOS.removeHandler(self)
            if _BOS.level == self._lowered_to:
                _BOS.setLevel(logging.NOTSET)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.INFO:
            fields = {"logger": record.name, **{k: v for k, v in vars(record).items() if k not in _NOT_EXTRA}}
            if record.exc_info:
                fields["traceback"] = logging.Formatter().formatException(record.exc_info)
            apps = [each for each in self._apps if each.registry.is_active] or self._apps
            for services in {each.bos_dir: each for each in apps}.values():
                _write(services, record.levelname.lower(), record.getMessage(), fields)
        self._pass_on(record)

    def _pass_on(self, record: logging.LogRecord) -> None:
        level, is_handled = 0, False
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger:
            if not (logger is _BOS and logger.level == self._lowered_to):
                level = level or logger.level
            is_handled |= any(each is not self for each in logger.handlers)
            logger = logger.parent
        if record.levelno < level:
            record.levelno = -1  # the only way to stop one record: it is now below every later handler's level
        # Python uses its last resort only when there is no handler at all, and this one counts.
        elif not is_handled and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)


_tap = _Tap()
