"""The chat store's tables, and the functions that make each step of a turn one round trip."""

# A record is JSON text: jsonb would refuse NUL and reorder keys. `write` is a random mark of the append that stored it.
# The functions rule out scans, since a plan that was made for an empty table is kept while the table grows.
SCHEMA = [
    r"""
    CREATE TABLE bos_chats (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        key bytea NOT NULL UNIQUE,
        name bytea NOT NULL,
        length int NOT NULL,
        updated_at timestamptz NOT NULL
    );
    CREATE INDEX ON bos_chats (updated_at);
    CREATE TABLE bos_chat_records (
        chat bigint, position int, write bigint NOT NULL, record text NOT NULL, PRIMARY KEY (chat, position)
    );
    CREATE TABLE bos_chat_locks (key bytea PRIMARY KEY, node int NOT NULL, hold bigint NOT NULL);

    -- The records after the `known` first ones; or all of them, if those are not the ones that the caller has.
    CREATE FUNCTION bos_read_chat(_key bytea, known int, known_write bigint)
    RETURNS TABLE (start int, last_write bigint, lines bytea) LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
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

    -- No row if another live node has the lock. The commit need not wait for the disk: the first append's will.
    CREATE FUNCTION bos_lock_chat(_key bytea, _node int, _hold bigint, known int, known_write bigint)
    RETURNS TABLE (start int, last_write bigint, lines bytea) LANGUAGE plpgsql SET enable_seqscan = off AS $$
    BEGIN
        PERFORM set_config('synchronous_commit', 'off', true);
        INSERT INTO bos_chat_locks AS held VALUES (_key, _node, _hold)
            ON CONFLICT (key) DO UPDATE SET node = _node, hold = _hold
            WHERE CASE WHEN held.node = _node THEN held.hold <= _hold ELSE NOT bos_is_alive(held.node) END;
        IF FOUND THEN RETURN QUERY SELECT * FROM bos_read_chat(_key, known, known_write); END IF;
    END $$;

    -- If a crash loses this commit, the node frees the lock again when it reconnects.
    CREATE FUNCTION bos_unlock_chat(_key bytea, _node int, _hold bigint)
    RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
    BEGIN
        PERFORM set_config('synchronous_commit', 'off', true);
        DELETE FROM bos_chat_locks WHERE key = _key AND node = _node AND hold = _hold;
    END $$;

    -- False, with nothing stored, unless the caller still has the lock and the chat is as long as it expects.
    -- True also if an earlier try of the same write took effect.
    CREATE FUNCTION bos_append_to_chat(
        _key bytea, _node int, _hold bigint, _name bytea, expected int, _write bigint, lines bytea
    ) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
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

    CREATE FUNCTION bos_delete_chat(_key bytea, _node int, _hold bigint)
    RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
    DECLARE deleted bigint;
    BEGIN
        PERFORM FROM bos_chat_locks WHERE key = _key AND node = _node AND hold = _hold FOR SHARE;
        IF NOT FOUND THEN RETURN false; END IF;
        DELETE FROM bos_chats WHERE key = _key RETURNING id INTO deleted;
        DELETE FROM bos_chat_records WHERE chat = deleted;
        RETURN true;
    END $$;
    """
]
