"""The tables of jobs. Procrastinate holds those that have not ended, and decides which runs next, and where.

`bos_jobs` has what Procrastinate does not keep: the caller's id, any JSON as payload, and the result. Each function
here wraps one of Procrastinate's, so that both tables change in one commit and one round trip.
"""

from pathlib import Path

from procrastinate.schema import SchemaManager

from bos.exts.postgres.database import Database

CHANNEL = "bos_jobs"
"""Its notices name a queue that may have a job to start, or, after `CANCELLING`, one to stop."""
CANCELLING = "!"

ENGINE_VERSION = "03.04.00"
"""The last of Procrastinate's migrations that the functions below are written for. A later one may drop what they
call while other nodes run, so upgrading Procrastinate alone changes nothing. Raise it together with a new step."""

_TABLES = """
CREATE TABLE bos_jobs (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text NOT NULL UNIQUE,  -- key, queue, lock and chat are digests; id, kind, payload, result and error are JSON
    queue text NOT NULL,
    lock text,
    chat text,
    is_forgotten boolean NOT NULL DEFAULT false,
    engine_id bigint,
    crashes int NOT NULL DEFAULT 0,
    is_on_trial boolean NOT NULL DEFAULT false,
    retries int NOT NULL DEFAULT 0,
    id text NOT NULL,
    kind text NOT NULL,
    payload text NOT NULL,
    state text NOT NULL DEFAULT 'queued',
    attempts int NOT NULL DEFAULT 0,
    created_at float8 NOT NULL DEFAULT date_part('epoch', now()),
    run_at float8 NOT NULL,
    ended_at float8,
    result text NOT NULL DEFAULT 'null',
    error text NOT NULL DEFAULT 'null'
);
CREATE UNIQUE INDEX ON bos_jobs (engine_id) WHERE engine_id IS NOT NULL;
CREATE INDEX ON bos_jobs (state, position);
CREATE INDEX ON bos_jobs (queue, state, position);
CREATE INDEX ON bos_jobs (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ON bos_jobs (chat) WHERE chat IS NOT NULL;
CREATE INDEX bos_waiting_for_lock ON procrastinate_jobs (lock, id) WHERE status IN ('todo', 'doing');
CREATE INDEX bos_waiting_in_queue ON procrastinate_jobs (queue_name, priority DESC, id) WHERE status = 'todo';
CREATE INDEX bos_waiting_for_time ON procrastinate_jobs (queue_name, scheduled_at) WHERE status = 'todo';
"""

_FUNCTIONS = """
-- Changes to the jobs of one lock take turns. Otherwise one that comes while another ends could wake nobody.
CREATE FUNCTION bos_job_turn(_name text) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtext('bos_jobs'), hashtext(_name))
$$;

CREATE FUNCTION bos_job_defer(_queue text, _lock text, _run_at float8) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('bos_jobs', _queue);
    RETURN (procrastinate_defer_jobs_v1(ARRAY[
        ROW(_queue, 'bos', 0, _lock, NULL, '{}', to_timestamp(_run_at))::procrastinate_job_to_defer_v1
    ]))[1];
END $$;

CREATE FUNCTION bos_job_enqueue(
    _key text, _queue text, _lock text, _id text, _kind text, _payload text, _run_at float8, _chat text
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bos_job_turn(coalesce(_lock, _key));
    IF NOT EXISTS (SELECT FROM bos_jobs WHERE key = _key) THEN
        INSERT INTO bos_jobs (key, queue, lock, chat, id, kind, payload, run_at, engine_id) VALUES (
            _key, _queue, _lock, _chat, _id, _kind, _payload, coalesce(_run_at, date_part('epoch', now())),
            bos_job_defer(_queue, _lock, _run_at)
        );
    END IF;
EXCEPTION WHEN unique_violation THEN  -- the same id, at the same moment, with another lock
END $$;

-- The job that has started; or else the seconds until one is due.
CREATE FUNCTION bos_job_start(_queue text, _worker bigint, OUT job bos_jobs, OUT due float8) LANGUAGE plpgsql AS $$
DECLARE
    _id bigint := (procrastinate_fetch_job_v2(ARRAY[_queue], _worker)).id;
BEGIN
    IF _id IS NULL THEN
        SELECT date_part('epoch', min(scheduled_at) - clock_timestamp()) INTO due FROM procrastinate_jobs
        WHERE queue_name = _queue AND status = 'todo' AND scheduled_at > now();
    ELSE
        UPDATE bos_jobs SET state = 'running', attempts = attempts + 1 WHERE engine_id = _id RETURNING * INTO job;
    END IF;
END $$;

-- The job, if that worker still holds that attempt. This makes a late or repeated call harmless.
CREATE FUNCTION bos_job_held(_id bigint, _worker bigint, _attempt int) RETURNS procrastinate_jobs
LANGUAGE plpgsql AS $$
DECLARE
    _held procrastinate_jobs;
BEGIN
    PERFORM bos_job_turn(coalesce(lock, key)) FROM bos_jobs WHERE engine_id = _id;
    SELECT e.* INTO _held FROM procrastinate_jobs e JOIN bos_jobs j ON j.engine_id = _id
    WHERE e.id = _id AND e.status = 'doing' AND e.worker_id IS NOT DISTINCT FROM _worker AND j.attempts = _attempt
    FOR UPDATE OF e;
    RETURN _held;
END $$;

CREATE FUNCTION bos_job_record(_id bigint, _state text, _result text, _error text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _lock text;
BEGIN
    UPDATE bos_jobs
    SET engine_id = NULL, state = _state, result = _result, error = _error, ended_at = date_part('epoch', now())
    WHERE engine_id = _id RETURNING lock INTO _lock;
    PERFORM pg_notify('bos_jobs', queue_name)
    FROM (SELECT queue_name FROM procrastinate_jobs WHERE lock = _lock AND status = 'todo' ORDER BY id LIMIT 1) next;
END $$;

CREATE FUNCTION bos_job_finish(_id bigint, _worker bigint, _attempt int, _state text, _result text, _error text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (bos_job_held(_id, _worker, _attempt)).id IS NOT NULL THEN
        PERFORM procrastinate_finish_job_v1(_id, 'succeeded', delete_job => true);
        PERFORM bos_job_record(_id, _state, _result, _error);
    END IF;
END $$;

-- Queue a job again that was cut off, unless that has happened too often. It keeps its place, which is the first.
-- The last crash counts only for a job on trial, which was the one suspect running on its node.
CREATE FUNCTION bos_job_release(_id bigint, _worker bigint, _attempt int, _max_crashes int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _held procrastinate_jobs := bos_job_held(_id, _worker, _attempt);
    _crashes int;
BEGIN
    UPDATE bos_jobs SET state = 'queued', is_on_trial = false, crashes = crashes
        + (_max_crashes IS NOT NULL AND (is_on_trial OR crashes < greatest(_max_crashes - 1, 1)))::int
    WHERE engine_id = _held.id RETURNING crashes INTO _crashes;
    IF _held.abort_requested THEN
        PERFORM bos_job_finish(_id, _worker, _attempt, 'cancelled', 'null', 'null');
    ELSIF _crashes >= _max_crashes THEN
        PERFORM bos_job_finish(_id, _worker, _attempt, 'failed', 'null', to_json(format(
            'Given up: its process died %s times while it ran. Look at the logs, then retry it.', _crashes
        ))::text);
    ELSIF _held.id IS NOT NULL THEN
        PERFORM procrastinate_retry_job_v2(_id, NULL, NULL, NULL, NULL);
        PERFORM pg_notify('bos_jobs', _held.queue_name);
    END IF;
END $$;

CREATE FUNCTION bos_job_cancel(_key text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _job bos_jobs;
BEGIN
    PERFORM bos_job_turn(coalesce(lock, key)) FROM bos_jobs WHERE key = _key;
    SELECT * INTO _job FROM bos_jobs WHERE key = _key;
    IF procrastinate_cancel_job_v1(_job.engine_id, abort => true, delete_job => true) IS NULL THEN
        RETURN false;
    ELSIF EXISTS (SELECT FROM procrastinate_jobs WHERE id = _job.engine_id) THEN
        PERFORM pg_notify('bos_jobs', '!' || _job.queue);
    ELSE
        PERFORM bos_job_record(_job.engine_id, 'cancelled', 'null', 'null');
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION bos_job_retry(_key text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bos_job_turn(coalesce(lock, key)) FROM bos_jobs WHERE key = _key;
    UPDATE bos_jobs SET engine_id = bos_job_defer(queue, lock, NULL), state = 'queued', crashes = 0,
        is_on_trial = false, retries = retries + 1, run_at = date_part('epoch', now()),
        ended_at = NULL, result = 'null', error = 'null'
    WHERE key = _key AND state IN ('failed', 'cancelled');
    RETURN FOUND;
END $$;

CREATE FUNCTION bos_job_forget() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM bos_jobs WHERE position = NEW.position;
    RETURN NULL;
END $$;
CREATE TRIGGER forget AFTER UPDATE ON bos_jobs FOR EACH ROW WHEN (NEW.is_forgotten AND NEW.ended_at IS NOT NULL)
EXECUTE FUNCTION bos_job_forget();

-- Procrastinate's tables go from empty to thousands of rows in a moment, and plans made for empty ones are kept.
ALTER FUNCTION bos_job_start SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off;
ALTER FUNCTION bos_job_enqueue SET enable_seqscan = off SET jit = off;
ALTER FUNCTION bos_job_finish SET enable_seqscan = off SET jit = off;
"""


def _engine_parts() -> list[list[str]]:
    """Procrastinate's migrations. A part is one transaction, and so ends where an enum gets a value for later use."""
    parts: list[list[str]] = [[]]
    for path in sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql")):
        if path.name.partition("_")[0] <= ENGINE_VERSION:
            parts[-1].append(script := path.read_text(encoding="utf-8"))
            if "ADD VALUE" in script:
                parts.append([])
    return [steps for steps in parts if steps]


async def migrate(database: Database) -> None:
    for number, steps in enumerate(_engine_parts(), 1):
        await database.migrate(f"procrastinate-{number}", steps)
    await database.migrate("jobs", [_TABLES + _FUNCTIONS])
