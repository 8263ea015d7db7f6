"""BOS as it comes, with its chats and run ledger in PostgreSQL."""

import os
from contextlib import asynccontextmanager

import psycopg
from dialogue import add

from bos.core import ep_tool
from drivers.bos_sdk import open_app

FILL = """
WITH chats AS (
    INSERT INTO bos_chats (key, name, length, updated_at)
    SELECT md5(n::text)::bytea, md5(n::text)::bytea, 4, now() FROM generate_series(1, %s::int) AS n RETURNING id
)
INSERT INTO bos_chat_records
SELECT id, n, id, '{"llm_message": {"role": "user", "content": "A message of another chat."}, '
    '"created_at": "2025-01-01T00:00:00", "turn_id": "t", "is_summary": false, "metadata": {}}'
FROM chats, generate_series(1, 4) AS n
"""


@asynccontextmanager
async def open_agent():
    ep_tool(add)
    async with open_app("BOS", harness={"chat_store": "PostgresChatStore"}) as open_chat:
        with psycopg.connect(os.environ["BOS_POSTGRES_DSN"], autocommit=True) as connection:
            connection.execute(FILL, [os.environ["STORED_CHATS"]])
            connection.execute("VACUUM ANALYZE")  # or the server would do these while turns are timed
            connection.execute("CHECKPOINT")
        yield open_chat
