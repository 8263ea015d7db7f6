"""The ledger's lines as rows. Prices are worked out here, and only for the rows that are asked for."""

import functools
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from bos.core import Request, Services, StoreError, check_format, run_in_thread, total_usage
from bos.exts.ledger.storage import VERSION, journal_of, shared_ledger_of
from bos.posix import process_mark

Status = Literal["running", "completed", "failed", "aborted", "cancelled", "killed"]

DEFAULT_LIMIT = 20


@dataclass(slots=True)
class _Run:
    fields: dict[str, Any]
    started: float
    ended: float | None = None
    process: tuple[int, str] | None = None
    requests: list[Request] = field(default_factory=list)


async def list_runs(
    services: Services, *, limit: int = DEFAULT_LIMIT, since: datetime | None = None, **filters: str | None
) -> dict[str, Any]:
    """The newest rows whose fields equal `filters`. `total` counts all that match. A zoneless `since` is local."""
    runs = await _read(services)
    wanted = {key: value for key, value in filters.items() if value is not None}.items()
    earliest = since.timestamp() if since else 0
    found = [run for run in reversed(runs) if run.started >= earliest and wanted <= run.fields.items()]
    rows = [_row(run, services) for run in found[:limit]]
    return {"generated_at": _shown(time.time()), "total": len(found), "runs": rows}


async def values_in_runs(services: Services, keys: Iterable[str]) -> dict[str, set[str]]:
    """What each of these fields is, in any row."""
    runs = await _read(services)
    return {key: {run.fields[key] for run in runs} for key in keys}


async def _read(services: Services) -> list[_Run]:
    shared = shared_ledger_of(services)
    lines = await shared.read() if shared else None
    return await run_in_thread(lambda: _runs_in(journal_of(services).unread() if lines is None else lines, services))


def _runs_in(lines: Iterable[dict[str, Any]], services: Services) -> list[_Run]:
    runs: list[_Run] = []
    chats: dict[str, dict[str, _Run]] = {}
    for line in lines:
        try:
            if line["v"] != VERSION:
                check_format(line, "A run that is left out", VERSION)
                continue
            if "deleted" in line:
                for each in chats.pop(line["deleted"], {}).values():
                    each.fields["session_deleted"] = True
                continue
            turns = chats.setdefault(line["chat"], {})
            run = turns.get(line["turn"]) or _new_run(line)
            _update(run, line)
        except StoreError as error:  # another node may be upgraded already
            services.registry.warn(str(error), fault=False)
            continue
        except (KeyError, TypeError, ValueError, AttributeError):  # a damaged line costs only itself
            continue
        if line["turn"] not in turns:
            turns[line["turn"]] = run
            runs.append(run)
    mark_of = functools.cache(process_mark)
    for run in runs:
        if run.process and mark_of(run.process[0]) != run.process[1]:
            run.fields["status"] = "killed"
    return runs


def _new_run(line: dict[str, Any]) -> _Run:
    parent_chat, parent_turn, root_chat = line.get("parent", (None, None, line["chat"]))
    fields = {
        "run_id": line["turn"],
        "session_id": line["chat"],
        "parent_run_id": parent_turn,
        "parent_session_id": parent_chat,
        "family_session_id": root_chat,
        "session_deleted": False,
        "agent": line["agent"],
        "surface": line["surface"],
    }
    return _Run(fields, float(line["time"]))


def _update(run: _Run, line: dict[str, Any]) -> None:
    """A resumed turn starts again under its id, and so adds to its row."""
    if "process" in line:
        pid, mark = line["process"]
        run.fields.update(model=line["model"], status="running", reason=None)
        run.process, run.ended = (int(pid), mark), None
        if "alive" in line:  # a shared ledger's word, since a pid says nothing about another machine
            run.process, run.fields["status"] = None, "running" if line["alive"] else "killed"
    else:
        run.requests += [Request(str(m), {k: int(n) for k, n in usage.items()}) for m, usage in line["requests"]]
        run.fields.update(model=line["model"], status=line["status"], reason=line["reason"])
        run.process, run.ended = None, float(line["time"])


def _row(run: _Run, services: Services) -> dict[str, Any]:
    return {
        **run.fields,
        "started_at": _shown(run.started),
        "ended_at": run.ended and _shown(run.ended),
        "duration_seconds": run.ended and round(run.ended - run.started, 3),
        "requests": len(run.requests),
        "usage": total_usage(run.requests),
        "cost": services.cost(run.requests) if run.ended else None,
    }


def _shown(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
