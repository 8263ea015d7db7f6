SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
CREATE TYPE public.procrastinate_job_event_type AS ENUM (
    'deferred',
    'started',
    'deferred_for_retry',
    'failed',
    'succeeded',
    'cancelled',
    'abort_requested',
    'aborted',
    'scheduled',
    'retried'
);
CREATE TYPE public.procrastinate_job_status AS ENUM (
    'todo',
    'doing',
    'succeeded',
    'failed',
    'cancelled',
    'aborting',
    'aborted'
);
CREATE TYPE public.procrastinate_job_to_defer_v1 AS (
	queue_name character varying,
	task_name character varying,
	priority integer,
	lock text,
	queueing_lock text,
	args jsonb,
	scheduled_at timestamp with time zone
);
CREATE FUNCTION public.bos_add_run_lines(_node integer, _write bigint, lines text, max_lines bigint) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
    DECLARE oldest_kept bigint;
    BEGIN
        INSERT INTO bos_run_lines (node, write, position, line)
            SELECT _node, _write, n, line FROM unnest(string_to_array(lines, E'\n')) WITH ORDINALITY AS given (line, n)
            ON CONFLICT DO NOTHING;
        SELECT max(id) - max_lines + 1 INTO oldest_kept FROM bos_run_lines;
        -- Two nodes that trim at once must not wait for each other.
        DELETE FROM bos_run_lines WHERE id = ANY (ARRAY(
            SELECT id FROM bos_run_lines WHERE id < oldest_kept FOR UPDATE SKIP LOCKED
        ));
    END $$;
CREATE FUNCTION public.bos_append_to_chat(_key bytea, _node integer, _hold bigint, _name bytea, expected integer, _write bigint, lines bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
    DECLARE
        records text[] := string_to_array(convert_from(lines, 'UTF8'), E'\n');
        written bigint;
    BEGIN
        PERFORM FROM bos_chat_locks WHERE key = _key AND node = _node AND hold = _hold FOR SHARE;
        IF FOUND AND expected = 0 THEN
            INSERT INTO bos_chats VALUES (DEFAULT, _key, _name, cardinality(records), clock_timestamp())
                ON CONFLICT (key) DO NOTHING RETURNING id INTO written;
        ELSIF FOUND THEN
            UPDATE bos_chats SET length = length + cardinality(records), updated_at = clock_timestamp()
                WHERE key = _key AND length = expected RETURNING id INTO written;
        END IF;
        IF written IS NULL THEN
            RETURN EXISTS (
                SELECT FROM bos_chat_records JOIN bos_chats ON id = chat
                WHERE key = _key AND position = expected + 1 AND write = _write
            );
        END IF;
        INSERT INTO bos_chat_records
            SELECT written, expected + n, _write, line FROM unnest(records) WITH ORDINALITY AS given (line, n);
        RETURN true;
    END $$;
CREATE FUNCTION public.bos_delete_chat(_key bytea, _node integer, _hold bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
    DECLARE deleted bigint;
    BEGIN
        PERFORM FROM bos_chat_locks WHERE key = _key AND node = _node AND hold = _hold FOR SHARE;
        IF NOT FOUND THEN RETURN false; END IF;
        DELETE FROM bos_chats WHERE key = _key RETURNING id INTO deleted;
        DELETE FROM bos_chat_records WHERE chat = deleted;
        RETURN true;
    END $$;
CREATE FUNCTION public.bos_is_alive(node integer) RETURNS boolean
    LANGUAGE sql
    AS $$
        SELECT NOT pg_try_advisory_xact_lock_shared('bos_nodes'::regclass::oid::int, node)
            OR clock_timestamp() < pg_postmaster_start_time() + interval '10 s'
            AND EXISTS (SELECT FROM bos_nodes WHERE id = node AND server_started <> pg_postmaster_start_time())
    $$;
CREATE FUNCTION public.bos_job_cancel(_key text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.bos_job_defer(_queue text, _lock text, _run_at double precision) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_notify('bos_jobs', _queue);
    RETURN (procrastinate_defer_jobs_v1(ARRAY[
        ROW(_queue, 'bos', 0, _lock, NULL, '{}', to_timestamp(_run_at))::procrastinate_job_to_defer_v1
    ]))[1];
END $$;
CREATE FUNCTION public.bos_job_enqueue(_key text, _queue text, _lock text, _id text, _kind text, _payload text, _run_at double precision, _chat text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION public.bos_job_finish(_id bigint, _worker bigint, _attempt integer, _state text, _result text, _error text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    IF (bos_job_held(_id, _worker, _attempt)).id IS NOT NULL THEN
        PERFORM procrastinate_finish_job_v1(_id, 'succeeded', delete_job => true);
        PERFORM bos_job_record(_id, _state, _result, _error);
    END IF;
END $$;
CREATE FUNCTION public.bos_job_forget() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    DELETE FROM bos_jobs WHERE position = NEW.position;
    RETURN NULL;
END $$;
CREATE TABLE public.procrastinate_jobs (
    id bigint NOT NULL,
    queue_name character varying(128) NOT NULL,
    task_name character varying(128) NOT NULL,
    lock text,
    args jsonb DEFAULT '{}'::jsonb NOT NULL,
    status public.procrastinate_job_status DEFAULT 'todo'::public.procrastinate_job_status NOT NULL,
    scheduled_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    queueing_lock text,
    priority integer DEFAULT 0 NOT NULL,
    abort_requested boolean DEFAULT false NOT NULL,
    worker_id bigint,
    CONSTRAINT check_not_todo_abort_requested CHECK ((NOT ((status = 'todo'::public.procrastinate_job_status) AND (abort_requested = true))))
);
CREATE FUNCTION public.bos_job_held(_id bigint, _worker bigint, _attempt integer) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
    _held procrastinate_jobs;
BEGIN
    PERFORM bos_job_turn(coalesce(lock, key)) FROM bos_jobs WHERE engine_id = _id;
    SELECT e.* INTO _held FROM procrastinate_jobs e JOIN bos_jobs j ON j.engine_id = _id
    WHERE e.id = _id AND e.status = 'doing' AND e.worker_id IS NOT DISTINCT FROM _worker AND j.attempts = _attempt
    FOR UPDATE OF e;
    RETURN _held;
END $$;
CREATE FUNCTION public.bos_job_record(_id bigint, _state text, _result text, _error text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _lock text;
BEGIN
    UPDATE bos_jobs
    SET engine_id = NULL, state = _state, result = _result, error = _error, ended_at = date_part('epoch', now())
    WHERE engine_id = _id RETURNING lock INTO _lock;
    PERFORM pg_notify('bos_jobs', queue_name)
    FROM (SELECT queue_name FROM procrastinate_jobs WHERE lock = _lock AND status = 'todo' ORDER BY id LIMIT 1) next;
END $$;
CREATE FUNCTION public.bos_job_release(_id bigint, _worker bigint, _attempt integer, _max_crashes integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.bos_job_retry(_key text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM bos_job_turn(coalesce(lock, key)) FROM bos_jobs WHERE key = _key;
    UPDATE bos_jobs SET engine_id = bos_job_defer(queue, lock, NULL), state = 'queued', crashes = 0,
        is_on_trial = false, retries = retries + 1, run_at = date_part('epoch', now()),
        ended_at = NULL, result = 'null', error = 'null'
    WHERE key = _key AND state IN ('failed', 'cancelled');
    RETURN FOUND;
END $$;
CREATE TABLE public.bos_jobs (
    "position" bigint NOT NULL,
    key text NOT NULL,
    queue text NOT NULL,
    lock text,
    chat text,
    is_forgotten boolean DEFAULT false NOT NULL,
    engine_id bigint,
    crashes integer DEFAULT 0 NOT NULL,
    is_on_trial boolean DEFAULT false NOT NULL,
    retries integer DEFAULT 0 NOT NULL,
    id text NOT NULL,
    kind text NOT NULL,
    payload text NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    created_at double precision DEFAULT date_part('epoch'::text, now()) NOT NULL,
    run_at double precision NOT NULL,
    ended_at double precision,
    result text DEFAULT 'null'::text NOT NULL,
    error text DEFAULT 'null'::text NOT NULL
);
CREATE FUNCTION public.bos_job_start(_queue text, _worker bigint, OUT job public.bos_jobs, OUT due double precision) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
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
CREATE FUNCTION public.bos_job_turn(_name text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT pg_advisory_xact_lock(hashtext('bos_jobs'), hashtext(_name))
$$;
CREATE FUNCTION public.bos_lock_chat(_key bytea, _node integer, _hold bigint, known integer, known_write bigint) RETURNS TABLE(start integer, last_write bigint, lines bytea)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
    BEGIN
        PERFORM set_config('synchronous_commit', 'off', true);
        INSERT INTO bos_chat_locks AS held VALUES (_key, _node, _hold)
            ON CONFLICT (key) DO UPDATE SET node = _node, hold = _hold
            WHERE CASE WHEN held.node = _node THEN held.hold <= _hold ELSE NOT bos_is_alive(held.node) END;
        IF FOUND THEN RETURN QUERY SELECT * FROM bos_read_chat(_key, known, known_write); END IF;
    END $$;
CREATE FUNCTION public.bos_mail_deliver(_box text, _id text, _envelope text) RETURNS void
    LANGUAGE plpgsql
    AS $$
    BEGIN
        -- Positions must be committed in order, or a reader would pass over one.
        PERFORM pg_advisory_xact_lock(hashtext('bos_mail'), hashtext(_box));
        INSERT INTO bos_mail (box, id, envelope) VALUES (_box, _id, _envelope) ON CONFLICT DO NOTHING;
        PERFORM pg_notify('bos_mail', _box);
    END $$;
CREATE FUNCTION public.bos_read_chat(_key bytea, known integer, known_write bigint) RETURNS TABLE(start integer, last_write bigint, lines bytea)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    AS $$
    DECLARE found_chat bos_chats;
    BEGIN
        start := 0; last_write := 0; lines := '';
        SELECT * INTO found_chat FROM bos_chats WHERE key = _key;
        IF FOUND THEN
            PERFORM FROM bos_chat_records WHERE chat = found_chat.id AND position = known AND write = known_write;
            IF FOUND THEN start := known; last_write := known_write; END IF;
            IF start < found_chat.length THEN
                SELECT write INTO last_write FROM bos_chat_records
                    WHERE chat = found_chat.id AND position = found_chat.length;
                SELECT convert_to(string_agg(record, E'\n' ORDER BY position), 'UTF8') INTO lines
                    FROM bos_chat_records WHERE chat = found_chat.id AND position > start;
            END IF;
        END IF;
        RETURN NEXT;
    END $$;
CREATE FUNCTION public.bos_unlock_chat(_key bytea, _node integer, _hold bigint) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
    BEGIN
        PERFORM set_config('synchronous_commit', 'off', true);
        DELETE FROM bos_chat_locks WHERE key = _key AND node = _node AND hold = _hold;
    END $$;
CREATE FUNCTION public.procrastinate_cancel_job_v1(job_id bigint, abort boolean, delete_job boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status = 'todo'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        IF abort THEN
            UPDATE procrastinate_jobs
            SET abort_requested = true,
                status = CASE status
                    WHEN 'todo' THEN 'cancelled'::procrastinate_job_status ELSE status
                END
            WHERE id = job_id AND status IN ('todo', 'doing')
            RETURNING id INTO _job_id;
        ELSE
            UPDATE procrastinate_jobs
            SET status = 'cancelled'::procrastinate_job_status
            WHERE id = job_id AND status = 'todo'
            RETURNING id INTO _job_id;
        END IF;
    END IF;
    RETURN _job_id;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_jobs_v1(jobs public.procrastinate_job_to_defer_v1[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job_ids bigint[];
BEGIN
    WITH inserted_jobs AS (
        INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, queueing_lock, args, scheduled_at)
        SELECT (job).queue_name,
               (job).task_name,
               (job).priority,
               (job).lock,
               (job).queueing_lock,
               (job).args,
               (job).scheduled_at
        FROM unnest(jobs) AS job
        RETURNING id
    )
    SELECT array_agg(id) FROM inserted_jobs INTO job_ids;
    RETURN job_ids;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_periodic_job_v2(_queue_name character varying, _lock character varying, _queueing_lock character varying, _task_name character varying, _priority integer, _periodic_id character varying, _defer_timestamp bigint, _args jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
	_job_id bigint;
	_defer_id bigint;
BEGIN
    INSERT
        INTO procrastinate_periodic_defers (task_name, periodic_id, defer_timestamp)
        VALUES (_task_name, _periodic_id, _defer_timestamp)
        ON CONFLICT DO NOTHING
        RETURNING id into _defer_id;
    IF _defer_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE procrastinate_periodic_defers
        SET job_id = (
            SELECT COALESCE((
                SELECT unnest(procrastinate_defer_jobs_v1(
                    ARRAY[
                        ROW(
                            _queue_name,
                            _task_name,
                            _priority,
                            _lock,
                            _queueing_lock,
                            _args,
                            NULL::timestamptz
                        )
                    ]::procrastinate_job_to_defer_v1[]
                ))
            ), NULL)
        )
        WHERE id = _defer_id
        RETURNING job_id INTO _job_id;
    DELETE
        FROM procrastinate_periodic_defers
        USING (
            SELECT id
            FROM procrastinate_periodic_defers
            WHERE procrastinate_periodic_defers.task_name = _task_name
            AND procrastinate_periodic_defers.periodic_id = _periodic_id
            AND procrastinate_periodic_defers.defer_timestamp < _defer_timestamp
            ORDER BY id
            FOR UPDATE
        ) to_delete
        WHERE procrastinate_periodic_defers.id = to_delete.id;
    RETURN _job_id;
END;
$$;
CREATE FUNCTION public.procrastinate_fetch_job_v2(target_queue_names character varying[], p_worker_id bigint) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
	found_jobs procrastinate_jobs;
BEGIN
    WITH candidate AS (
        SELECT jobs.*
            FROM procrastinate_jobs AS jobs
            WHERE
                -- reject the job if its lock has earlier or higher priority jobs
                NOT EXISTS (
                    SELECT 1
                        FROM procrastinate_jobs AS other_jobs
                        WHERE
                            jobs.lock IS NOT NULL
                            AND other_jobs.lock = jobs.lock
                            AND (
                                -- job with same lock is already running
                                other_jobs.status = 'doing'
                                OR
                                -- job with same lock is waiting and has higher priority (or same priority but was queued first)
                                (
                                    other_jobs.status = 'todo'
                                    AND (
                                        other_jobs.priority > jobs.priority
                                        OR (
                                        other_jobs.priority = jobs.priority
                                        AND other_jobs.id < jobs.id
                                        )
                                    )
                                )
                            )
                )
                AND jobs.status = 'todo'
                AND (target_queue_names IS NULL OR jobs.queue_name = ANY( target_queue_names ))
                AND (jobs.scheduled_at IS NULL OR jobs.scheduled_at <= now())
            ORDER BY jobs.priority DESC, jobs.id ASC LIMIT 1
            FOR UPDATE OF jobs SKIP LOCKED
    )
    UPDATE procrastinate_jobs
        SET status = 'doing', worker_id = p_worker_id
        FROM candidate
        WHERE procrastinate_jobs.id = candidate.id
        RETURNING procrastinate_jobs.* INTO found_jobs;
 RETURN found_jobs;
END;
$$;
CREATE FUNCTION public.procrastinate_finish_job_v1(job_id bigint, end_status public.procrastinate_job_status, delete_job boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF end_status NOT IN ('succeeded', 'failed', 'aborted') THEN
        RAISE 'End status should be either "succeeded", "failed" or "aborted" (job id: %)', job_id;
    END IF;
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = end_status,
            abort_requested = false,
            attempts = CASE status
                WHEN 'doing' THEN attempts + 1 ELSE attempts
            END
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" or "todo" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_abort_job_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'abort_job_requested', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_job_inserted_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'job_inserted', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_prune_stalled_workers_v1(seconds_since_heartbeat double precision) RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    DELETE FROM procrastinate_workers
    WHERE last_heartbeat < NOW() - (seconds_since_heartbeat || 'SECOND')::INTERVAL
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_register_worker_v1() RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO procrastinate_workers DEFAULT VALUES
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v1(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
BEGIN
    SELECT abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status = 'doing'
    FOR UPDATE
    INTO _abort_requested;
    IF _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v2(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
    _current_status procrastinate_job_status;
BEGIN
    SELECT status, abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status IN ('doing', 'failed')
    FOR UPDATE
    INTO _current_status, _abort_requested;
    IF _current_status = 'doing' AND _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status IN ('doing', 'failed')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or has an invalid status to retry (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'abort_requested'::procrastinate_job_event_type);
    RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type, at)
        VALUES (NEW.id, 'scheduled'::procrastinate_job_event_type, NEW.scheduled_at);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'deferred'::procrastinate_job_event_type);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_update_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH t AS (
        SELECT CASE
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND NEW.status = 'doing'::procrastinate_job_status
                THEN 'started'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'deferred_for_retry'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'failed'::procrastinate_job_status
                THEN 'failed'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'succeeded'::procrastinate_job_status
                THEN 'succeeded'::procrastinate_job_event_type
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND (
                    NEW.status = 'cancelled'::procrastinate_job_status
                    OR NEW.status = 'failed'::procrastinate_job_status
                    OR NEW.status = 'succeeded'::procrastinate_job_status
                )
                THEN 'cancelled'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'aborted'::procrastinate_job_status
                THEN 'aborted'::procrastinate_job_event_type
            WHEN OLD.status = 'failed'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'retried'::procrastinate_job_event_type
            ELSE NULL
        END as event_type
    )
    INSERT INTO procrastinate_events(job_id, type)
        SELECT NEW.id, t.event_type
        FROM t
        WHERE t.event_type IS NOT NULL;
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_unlink_periodic_defers_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_periodic_defers
    SET job_id = NULL
    WHERE job_id = OLD.id;
    RETURN OLD;
END;
$$;
CREATE FUNCTION public.procrastinate_unregister_worker_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM procrastinate_workers
    WHERE id = worker_id;
END;
$$;
CREATE FUNCTION public.procrastinate_update_heartbeat_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_workers
    SET last_heartbeat = NOW()
    WHERE id = worker_id;
END;
$$;
CREATE TEXT SEARCH DICTIONARY public.bos_stems (
    TEMPLATE = pg_catalog.snowball,
    language = 'english' );
CREATE TEXT SEARCH CONFIGURATION public.bos_words (
    PARSER = pg_catalog."default" );
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR asciiword WITH public.bos_stems;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR word WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR numword WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR email WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR url WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR host WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR sfloat WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR version WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR hword_numpart WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR hword_part WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR hword_asciipart WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR numhword WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR asciihword WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR hword WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR url_path WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR file WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR "float" WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR "int" WITH simple;
ALTER TEXT SEARCH CONFIGURATION public.bos_words
    ADD MAPPING FOR uint WITH simple;
CREATE TABLE public.bos_chat_locks (
    key bytea NOT NULL,
    node integer NOT NULL,
    hold bigint NOT NULL
);
CREATE TABLE public.bos_chat_records (
    chat bigint NOT NULL,
    "position" integer NOT NULL,
    write bigint NOT NULL,
    record text NOT NULL
);
CREATE TABLE public.bos_chats (
    id bigint NOT NULL,
    key bytea NOT NULL,
    name bytea NOT NULL,
    length integer NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
ALTER TABLE public.bos_chats ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bos_chats_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE public.bos_jobs ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bos_jobs_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bos_mail (
    box text NOT NULL,
    "position" bigint NOT NULL,
    id text NOT NULL,
    envelope text NOT NULL
);
ALTER TABLE public.bos_mail ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bos_mail_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bos_memories (
    id bigint NOT NULL,
    scope bytea NOT NULL,
    text text NOT NULL,
    words tsvector NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.bos_memories ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bos_memories_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE public.bos_node_ids
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE;
CREATE TABLE public.bos_nodes (
    id integer NOT NULL,
    server_started timestamp with time zone NOT NULL
);
CREATE TABLE public.bos_run_lines (
    id bigint NOT NULL,
    node integer NOT NULL,
    write bigint NOT NULL,
    "position" integer NOT NULL,
    line text NOT NULL
);
ALTER TABLE public.bos_run_lines ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.bos_run_lines_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bos_schema (
    part text NOT NULL,
    version integer
);
CREATE TABLE public.procrastinate_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    type public.procrastinate_job_event_type,
    at timestamp with time zone DEFAULT now()
);
CREATE SEQUENCE public.procrastinate_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_events_id_seq OWNED BY public.procrastinate_events.id;
CREATE SEQUENCE public.procrastinate_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_jobs_id_seq OWNED BY public.procrastinate_jobs.id;
CREATE TABLE public.procrastinate_periodic_defers (
    id bigint NOT NULL,
    task_name character varying(128) NOT NULL,
    defer_timestamp bigint,
    job_id bigint,
    periodic_id character varying(128) DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.procrastinate_periodic_defers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_periodic_defers_id_seq OWNED BY public.procrastinate_periodic_defers.id;
CREATE TABLE public.procrastinate_workers (
    id bigint NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.procrastinate_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.procrastinate_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY public.procrastinate_events ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_events_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_jobs ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_periodic_defers ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_periodic_defers_id_seq'::regclass);
INSERT INTO public.bos_chat_records VALUES (1, 1, 4032749791671202363, '{"llm_message":{"role":"user","content":"Unanswered Café ☕"},"created_at":"2027-01-02T12:45:15.868452+00:00","turn_id":"7a71d4113977367c","is_summary":false,"metadata":{"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chat_records VALUES (2, 1, 4627274308798859571, '{"llm_message":{"role":"user","content":"Café ☕"},"created_at":"2027-01-02T12:45:15.955072+00:00","turn_id":"622c8b6dc8d6578a","is_summary":false,"metadata":{"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chat_records VALUES (2, 2, 2620109595410856703, '{"llm_message":{"role":"assistant","content":null,"tool_calls":[{"id":"id0","type":"function","function":{"name":"Tasks","arguments":"{\"tasks\": [{\"text\": \"Café ☕\", \"status\": \"pending\"}]}"}}]},"created_at":"2027-01-02T12:45:15.958344+00:00","turn_id":"622c8b6dc8d6578a","is_summary":false,"metadata":{"model":"toy/old","spent":[{"model":"toy/old","usage":{}}],"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chat_records VALUES (2, 3, 6871038602512269894, '{"llm_message":{"role":"system","content":""},"created_at":"2027-01-02T12:45:15.960121+00:00","turn_id":"622c8b6dc8d6578a","is_summary":false,"metadata":{"state":{"tasks":[{"text":"Café ☕","status":"pending"}]},"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chat_records VALUES (2, 4, 3695980654297181861, '{"llm_message":{"role":"tool","tool_call_id":"id0","content":"The to-do list:\n- [pending] Café ☕"},"created_at":"2027-01-02T12:45:15.960847+00:00","turn_id":"622c8b6dc8d6578a","is_summary":false,"metadata":{"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chat_records VALUES (2, 5, -6965520269715996183, '{"llm_message":{"role":"assistant","content":"Noted."},"created_at":"2027-01-02T12:45:15.962183+00:00","turn_id":"622c8b6dc8d6578a","is_summary":false,"metadata":{"model":"toy/old","spent":[{"model":"toy/old","usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":12}}],"chat_revision":1,"agent":"BOS"}}');
INSERT INTO public.bos_chats OVERRIDING SYSTEM VALUE VALUES (1, '\x696e626f78', '\x696e626f78', 1, '2027-01-02 12:45:15.869128+00');
INSERT INTO public.bos_chats OVERRIDING SYSTEM VALUE VALUES (2, '\x436861743a31', '\x436861743a31', 5, '2027-01-02 12:45:15.962475+00');
INSERT INTO public.bos_jobs OVERRIDING SYSTEM VALUE VALUES (1, 'f008686d50420c3df7207e86744c6d15', '17cfc91dfb4941b871a65909b0f2f34b', '42b72f2af07803ba58bc8e089ddc2957', '1f115af1ecefc05dee01c1942e038cf5', false, 1, 0, false, 0, '"message-7a71d4113977367c-0"', '"gateway.message.v1"', '{"message":{"id":"7a71d4113977367c","chat_id":"inbox","actor":"main","text":"Unanswered Caf\u00e9 \u2615","attachments":[],"mode":"queue","metadata":{},"can_ask":true,"channel":null},"prompt":null,"options":{}}', 'queued', 1, 1798893915.841645, 1798893915.841645, NULL, 'null', 'null');
INSERT INTO public.bos_jobs OVERRIDING SYSTEM VALUE VALUES (2, 'f0ebc31c61313b7071b2a5cc6be9de19', '5cc36abb17a403d509c6c52c2fef22ad', 'a0ce1cc9caaea3027a6a6d3dfd7a1bdf', '20eb0c27df44e249f4eb5231188b28a5', false, 2, 0, false, 0, '"run"', '"agent_run"', '{"v":1,"prompt":"Queued Caf\u00e9 \u2615","metadata":{"surface":"nanite"},"actor":null,"chat_id":"queued","channel":null,"channel_chat":null}', 'queued', 0, 1798893915.981534, 1798893915.981534, NULL, 'null', 'null');
INSERT INTO public.bos_jobs OVERRIDING SYSTEM VALUE VALUES (3, '9ff6588a60e6ef3d3fbe214675b4e8e9', '5220bea59786916e8921f84cd918f257', NULL, NULL, false, 3, 0, false, 0, '"d2eacbf24a662cf2"', '"schedule"', '{"v":1,"name":"leap","cron":"0 0 29 2 *","prompt":"Caf\u00e9 \u2615","timezone":"UTC","actor":null,"channel":null,"channel_chat":null,"catch_up":true,"configured":false}', 'queued', 0, 1798893915.986723, 1798893915.986723, NULL, 'null', 'null');
INSERT INTO public.bos_jobs OVERRIDING SYSTEM VALUE VALUES (4, '02fc904f61d88de92d988b6384f10ca9', '79441a1acfb1cb3f33bbbbef52bb558b', NULL, NULL, false, 4, 0, false, 0, '"d2eacbf24a662cf2.1835395200"', '"schedule_tick"', '{"v":1,"name":"leap","entry":"d2eacbf24a662cf2","due":1835395200}', 'queued', 0, 1798893915.989474, 1835395200, NULL, 'null', 'null');
INSERT INTO public.bos_mail OVERRIDING SYSTEM VALUE VALUES ('05cf8e6a8c713212772cac9e6f1ea948', 1, '6dab3e949483e6d7edc83ee076329002', '["ann","bob",{"text":"Caf\u00e9 \u2615"},"c"]');
INSERT INTO public.bos_memories OVERRIDING SYSTEM VALUE VALUES (1, '\x424f53', 'Café ☕', '''cafe'':1 ''u0e29895'':2', '2027-01-02 12:45:15.971633+00', '2027-01-02 12:45:15.971633+00');
INSERT INTO public.bos_nodes VALUES (2, '2027-01-02 12:45:15.485179+00');
INSERT INTO public.bos_run_lines OVERRIDING SYSTEM VALUE VALUES (1, 1, -600117405705703849, 1, '{"v":1,"time":1798893915.8660657,"chat":"inbox","turn":"7a71d4113977367c","agent":"BOS","surface":"sdk","model":"toy/old","process":[5901,"1772951"]}');
INSERT INTO public.bos_run_lines OVERRIDING SYSTEM VALUE VALUES (2, 1, -600117405705703849, 2, '{"v":1,"time":1798893915.8763561,"chat":"inbox","turn":"7a71d4113977367c","agent":"BOS","surface":"sdk","model":"toy/old","requests":[],"status":"cancelled","reason":"CancelledError"}');
INSERT INTO public.bos_run_lines OVERRIDING SYSTEM VALUE VALUES (3, 2, 6698879999235782909, 1, '{"v":1,"time":1798893915.9527137,"chat":"Chat:1","turn":"622c8b6dc8d6578a","agent":"BOS","surface":"sdk","model":"toy/old","process":[5901,"1772951"]}');
INSERT INTO public.bos_run_lines OVERRIDING SYSTEM VALUE VALUES (4, 2, 6698879999235782909, 2, '{"v":1,"time":1798893915.9631894,"chat":"Chat:1","turn":"622c8b6dc8d6578a","agent":"BOS","surface":"sdk","model":"toy/old","requests":[["toy/old",{}],["toy/old",{"prompt_tokens":10,"completion_tokens":2,"total_tokens":12}]],"status":"completed","reason":"stop"}');
INSERT INTO public.bos_schema VALUES ('nodes', 1);
INSERT INTO public.bos_schema VALUES ('chats', 1);
INSERT INTO public.bos_schema VALUES ('mail', 1);
INSERT INTO public.bos_schema VALUES ('procrastinate-1', 27);
INSERT INTO public.bos_schema VALUES ('procrastinate-2', 10);
INSERT INTO public.bos_schema VALUES ('procrastinate-3', 1);
INSERT INTO public.bos_schema VALUES ('jobs', 1);
INSERT INTO public.bos_schema VALUES ('ledger', 1);
INSERT INTO public.bos_schema VALUES ('memory', 1);
INSERT INTO public.procrastinate_events VALUES (1, 1, 'deferred', '2027-01-02 12:45:15.841645+00');
INSERT INTO public.procrastinate_events VALUES (2, 1, 'started', '2027-01-02 12:45:15.861654+00');
INSERT INTO public.procrastinate_events VALUES (3, 1, 'deferred_for_retry', '2027-01-02 12:45:15.877681+00');
INSERT INTO public.procrastinate_events VALUES (4, 2, 'deferred', '2027-01-02 12:45:15.981534+00');
INSERT INTO public.procrastinate_events VALUES (5, 3, 'deferred', '2027-01-02 12:45:15.986723+00');
INSERT INTO public.procrastinate_events VALUES (6, 4, 'scheduled', '2028-02-29 00:00:00+00');
INSERT INTO public.procrastinate_events VALUES (7, 4, 'deferred', '2027-01-02 12:45:15.989474+00');
INSERT INTO public.procrastinate_jobs VALUES (1, '17cfc91dfb4941b871a65909b0f2f34b', 'bos', '42b72f2af07803ba58bc8e089ddc2957', '{}', 'todo', NULL, 1, NULL, 0, false, NULL);
INSERT INTO public.procrastinate_jobs VALUES (2, '5cc36abb17a403d509c6c52c2fef22ad', 'bos', 'a0ce1cc9caaea3027a6a6d3dfd7a1bdf', '{}', 'todo', NULL, 0, NULL, 0, false, NULL);
INSERT INTO public.procrastinate_jobs VALUES (3, '5220bea59786916e8921f84cd918f257', 'bos', NULL, '{}', 'todo', NULL, 0, NULL, 0, false, NULL);
INSERT INTO public.procrastinate_jobs VALUES (4, '79441a1acfb1cb3f33bbbbef52bb558b', 'bos', NULL, '{}', 'todo', '2028-02-29 00:00:00+00', 0, NULL, 0, false, NULL);
SELECT pg_catalog.setval('public.bos_chats_id_seq', 2, true);
SELECT pg_catalog.setval('public.bos_jobs_position_seq', 4, true);
SELECT pg_catalog.setval('public.bos_mail_position_seq', 1, true);
SELECT pg_catalog.setval('public.bos_memories_id_seq', 1, true);
SELECT pg_catalog.setval('public.bos_node_ids', 2, true);
SELECT pg_catalog.setval('public.bos_run_lines_id_seq', 4, true);
SELECT pg_catalog.setval('public.procrastinate_events_id_seq', 7, true);
SELECT pg_catalog.setval('public.procrastinate_jobs_id_seq', 4, true);
SELECT pg_catalog.setval('public.procrastinate_periodic_defers_id_seq', 1, false);
SELECT pg_catalog.setval('public.procrastinate_workers_id_seq', 3, true);
ALTER TABLE ONLY public.bos_chat_locks
    ADD CONSTRAINT bos_chat_locks_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.bos_chat_records
    ADD CONSTRAINT bos_chat_records_pkey PRIMARY KEY (chat, "position");
ALTER TABLE ONLY public.bos_chats
    ADD CONSTRAINT bos_chats_key_key UNIQUE (key);
ALTER TABLE ONLY public.bos_chats
    ADD CONSTRAINT bos_chats_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bos_jobs
    ADD CONSTRAINT bos_jobs_key_key UNIQUE (key);
ALTER TABLE ONLY public.bos_jobs
    ADD CONSTRAINT bos_jobs_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.bos_mail
    ADD CONSTRAINT bos_mail_id_key UNIQUE (id);
ALTER TABLE ONLY public.bos_mail
    ADD CONSTRAINT bos_mail_pkey PRIMARY KEY (box, "position");
ALTER TABLE ONLY public.bos_memories
    ADD CONSTRAINT bos_memories_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bos_nodes
    ADD CONSTRAINT bos_nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bos_run_lines
    ADD CONSTRAINT bos_run_lines_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bos_run_lines
    ADD CONSTRAINT bos_run_lines_write_position_key UNIQUE (write, "position");
ALTER TABLE ONLY public.bos_schema
    ADD CONSTRAINT bos_schema_pkey PRIMARY KEY (part);
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_unique UNIQUE (task_name, periodic_id, defer_timestamp);
ALTER TABLE ONLY public.procrastinate_workers
    ADD CONSTRAINT procrastinate_workers_pkey PRIMARY KEY (id);
CREATE INDEX bos_chats_updated_at_idx ON public.bos_chats USING btree (updated_at);
CREATE INDEX bos_jobs_chat_idx ON public.bos_jobs USING btree (chat) WHERE (chat IS NOT NULL);
CREATE INDEX bos_jobs_ended_at_idx ON public.bos_jobs USING btree (ended_at) WHERE (ended_at IS NOT NULL);
CREATE UNIQUE INDEX bos_jobs_engine_id_idx ON public.bos_jobs USING btree (engine_id) WHERE (engine_id IS NOT NULL);
CREATE INDEX bos_jobs_queue_state_position_idx ON public.bos_jobs USING btree (queue, state, "position");
CREATE INDEX bos_jobs_state_position_idx ON public.bos_jobs USING btree (state, "position");
CREATE INDEX bos_memories_scope_id_idx ON public.bos_memories USING btree (scope, id);
CREATE INDEX bos_memories_text_idx ON public.bos_memories USING hash (text);
CREATE INDEX bos_memories_words_idx ON public.bos_memories USING gin (words);
CREATE INDEX bos_waiting_for_lock ON public.procrastinate_jobs USING btree (lock, id) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));
CREATE INDEX bos_waiting_for_time ON public.procrastinate_jobs USING btree (queue_name, scheduled_at) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX bos_waiting_in_queue ON public.procrastinate_jobs USING btree (queue_name, priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX idx_procrastinate_jobs_worker_not_null ON public.procrastinate_jobs USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (status = 'doing'::public.procrastinate_job_status));
CREATE INDEX idx_procrastinate_workers_last_heartbeat ON public.procrastinate_workers USING btree (last_heartbeat);
CREATE INDEX procrastinate_events_job_id_fkey_v1 ON public.procrastinate_events USING btree (job_id);
CREATE INDEX procrastinate_jobs_id_lock_idx_v1 ON public.procrastinate_jobs USING btree (id, lock) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));
CREATE UNIQUE INDEX procrastinate_jobs_lock_idx_v1 ON public.procrastinate_jobs USING btree (lock) WHERE (status = 'doing'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_priority_idx_v1 ON public.procrastinate_jobs USING btree (priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_queue_name_idx_v1 ON public.procrastinate_jobs USING btree (queue_name);
CREATE UNIQUE INDEX procrastinate_jobs_queueing_lock_idx_v1 ON public.procrastinate_jobs USING btree (queueing_lock) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_periodic_defers_job_id_fkey_v1 ON public.procrastinate_periodic_defers USING btree (job_id);
CREATE TRIGGER forget AFTER UPDATE ON public.bos_jobs FOR EACH ROW WHEN ((new.is_forgotten AND (new.ended_at IS NOT NULL))) EXECUTE FUNCTION public.bos_job_forget();
CREATE TRIGGER procrastinate_jobs_notify_queue_job_aborted_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN (((old.abort_requested = false) AND (new.abort_requested = true) AND (new.status = 'doing'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_notify_queue_abort_job_v1();
CREATE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_notify_queue_job_inserted_v1();
CREATE TRIGGER procrastinate_trigger_abort_requested_events_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.abort_requested = true)) EXECUTE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1();
CREATE TRIGGER procrastinate_trigger_delete_jobs_v1 BEFORE DELETE ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_unlink_periodic_defers_v1();
CREATE TRIGGER procrastinate_trigger_scheduled_events_v1 AFTER INSERT OR UPDATE ON public.procrastinate_jobs FOR EACH ROW WHEN (((new.scheduled_at IS NOT NULL) AND (new.status = 'todo'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1();
CREATE TRIGGER procrastinate_trigger_status_events_insert_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1();
CREATE TRIGGER procrastinate_trigger_status_events_update_v1 AFTER UPDATE OF status ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_update_v1();
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.procrastinate_workers(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id);
