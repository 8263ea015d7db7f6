"""The jobs in SQLite. Each function runs inside one transaction."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from bos.core import Job, JobState, SqliteSchema

MAX_DEATHS = 5
KEPT_JOBS = 10_000
KEPT_SECONDS = 24 * 3600

# `worker` is set while a handler runs, which may be a little longer than the job is "running": it holds the lock.
_VERSION_1 = (
    "CREATE TABLE jobs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,"
    " state TEXT NOT NULL DEFAULT 'queued', attempts INTEGER NOT NULL DEFAULT 0, deaths INTEGER NOT NULL DEFAULT 0,"
    " retries INTEGER NOT NULL DEFAULT 0, lock TEXT, worker TEXT,"
    " chat TEXT, is_forgotten INTEGER NOT NULL DEFAULT 0,"
    " created_at REAL NOT NULL, run_at REAL NOT NULL, due_at REAL NOT NULL, ended_at REAL,"
    " error TEXT, payload TEXT NOT NULL, result TEXT NOT NULL DEFAULT 'null')",
    "CREATE INDEX by_state ON jobs (state, kind, due_at)",
    "CREATE INDEX waiting ON jobs (lock) WHERE state = 'queued' AND lock IS NOT NULL",
    "CREATE INDEX held ON jobs (worker, lock) WHERE worker IS NOT NULL",
    "CREATE INDEX of_chat ON jobs (chat) WHERE chat IS NOT NULL",
    "CREATE TRIGGER forget AFTER UPDATE ON jobs WHEN new.is_forgotten AND new.ended_at IS NOT NULL"
    " AND new.worker IS NULL BEGIN DELETE FROM jobs WHERE seq = new.seq; END",
)
SCHEMA = SqliteSchema("jobs", [_VERSION_1])
_SELECT = f"SELECT {', '.join(Job._fields)} FROM jobs"
_READY = f"""{_SELECT} AS job WHERE state = 'queued' AND kind = ? AND due_at <= ? AND worker IS NULL AND (
    lock IS NULL OR lock NOT IN (SELECT lock FROM jobs INDEXED BY held WHERE worker IS NOT NULL AND lock IS NOT NULL)
    AND NOT EXISTS (SELECT 1 FROM jobs INDEXED BY waiting WHERE state = 'queued' AND lock = job.lock AND seq < job.seq)
) ORDER BY due_at, seq LIMIT ?"""


class Round(NamedTuple):
    """What a worker is to do now."""

    start: Sequence[Job] = ()
    stop: Sequence[str] = ()
    next_due: float | None = None


def add(
    db: Connection, job_id: str, kind: str, payload: str, run_at: float, lock: str | None, chat: str | None
) -> None:
    # A job without a time is due at 0, so that it is not held up if the clock is set back.
    columns = "id, kind, payload, lock, chat, created_at, run_at, due_at"
    insert = f"INSERT OR IGNORE INTO jobs ({columns}) VALUES (?,?,?,?,?,?,?,?)"
    now = time.time()
    db.execute(insert, (job_id, kind, payload, lock, chat, now, run_at or now, run_at))


def find(db: Connection, job_id: str) -> Job | None:
    return next(map(_job, db.execute(f"{_SELECT} WHERE id = ?", (job_id,))), None)


def newest(db: Connection, kinds: Sequence[str], states: Sequence[JobState], limit: int) -> list[Job]:
    filters = {"kind": kinds, "state": states}
    where = " AND ".join(f"{name} IN ({','.join('?' * len(values))})" for name, values in filters.items() if values)
    query = f"{_SELECT} WHERE {where or 1} ORDER BY seq DESC LIMIT ?"
    return [_job(row) for row in db.execute(query, (*kinds, *states, min(limit, 2**62)))]


def retry(db: Connection, job_id: str) -> bool:
    changes = (
        "state = 'queued', retries = retries + 1, deaths = 0, run_at = ?, due_at = 0, ended_at = NULL, error = NULL"
    )
    update = f"UPDATE jobs SET {changes} WHERE id = ? AND state IN ('failed', 'cancelled')"
    return db.execute(update, (time.time(), job_id)).rowcount > 0


def cancel(db: Connection, job_id: str) -> bool:
    update = "UPDATE jobs SET state = 'cancelled', ended_at = ? WHERE id = ? AND state IN ('queued', 'running')"
    return db.execute(update, (time.time(), job_id)).rowcount > 0


def forget_chat(db: Connection, chat_id: str) -> None:
    db.execute("UPDATE jobs SET is_forgotten = 1 WHERE chat = ?", (chat_id,))


def claim(db: Connection, worker: str, kind: str, room: int) -> Round:
    now = time.time()
    ready = [_job(row) for row in db.execute(_READY, (kind, now, room))]
    update = "UPDATE jobs SET state = 'running', attempts = attempts + 1, worker = ? WHERE id = ?"
    db.executemany(update, [(worker, job.id) for job in ready])
    stop = db.execute("SELECT id FROM jobs WHERE worker = ? AND state != 'running'", (worker,)).fetchall()
    soonest = "SELECT min(due_at) FROM jobs WHERE state = 'queued' AND kind = ? AND due_at > ?"
    return Round(
        [job._replace(state="running", attempts=job.attempts + 1) for job in ready],
        [job_id for (job_id,) in stop],
        db.execute(soonest, (kind, now)).fetchone()[0],
    )


def end(db: Connection, worker: str, outcomes: Mapping[str, tuple[str, str | None]]) -> None:
    """`outcomes` has each job's result and error."""
    now, own = time.time(), "id = ? AND worker = ?"
    update = f"UPDATE jobs SET state = ?, ended_at = ?, result = ?, error = ? WHERE {own} AND state = 'running'"
    for job_id, (result, error) in outcomes.items():
        db.execute(update, ("succeeded" if error is None else "failed", now, result, error, job_id, worker))
        db.execute(f"UPDATE jobs SET worker = NULL WHERE {own}", (job_id, worker))
    old = "seq <= (SELECT max(seq) FROM jobs) - ? AND ended_at < ?"
    db.execute(f"DELETE FROM jobs WHERE {old}", (KEPT_JOBS, now - KEPT_SECONDS))


def release(db: Connection, worker: str) -> None:
    db.execute("UPDATE jobs SET state = 'queued' WHERE worker = ? AND state = 'running'", (worker,))
    db.execute("UPDATE jobs SET worker = NULL WHERE worker = ?", (worker,))


def recover(db: Connection, is_alive: Callable[[str], bool]) -> bool:
    """Queue again what dead processes were running. True if there were any."""
    workers = db.execute("SELECT DISTINCT worker FROM jobs INDEXED BY held WHERE worker IS NOT NULL").fetchall()
    dead = [worker for (worker,) in workers if not is_alive(worker)]
    for worker in dead:
        db.execute("UPDATE jobs SET deaths = deaths + 1 WHERE worker = ?", (worker,))
        error = f"Given up: its process died {MAX_DEATHS} times while running it. Fix the cause, and retry it."
        doomed = db.execute("SELECT id FROM jobs WHERE worker = ? AND deaths >= ?", (worker, MAX_DEATHS)).fetchall()
        end(db, worker, {job_id: ("null", error) for (job_id,) in doomed})
        release(db, worker)
    return bool(dead)


def _job(row: Sequence[Any]) -> Job:
    job = Job(*row)
    return job._replace(payload=json.loads(job.payload), result=json.loads(job.result))
