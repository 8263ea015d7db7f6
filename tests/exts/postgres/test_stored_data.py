"""A database that version 1 wrote, and what a deleted chat leaves in one."""

import psycopg
import pytest

from bos.core import StoreError, job_queue
from bos.exts.automation.runs import enqueue_run
from bos.sdk import BosApp
from support.gateways import gateway
from support.samples import FORMATS, ON_POSTGRES, check_any_backend, model, on_postgres
from support.unattended import ended
from support.waiting import eventually


@pytest.fixture(autouse=True)
def _database(dsn, monkeypatch):
    monkeypatch.setenv("BOS_POSTGRES_DSN", dsn)


async def test_the_sample_is_whole_and_a_newer_one_is_refused(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute((FORMATS / "v1/postgres.sql").read_bytes())
        await check_any_backend(model(), on_postgres)
        connection.execute("UPDATE public.bos_schema SET version = version + 1")
    with pytest.raises(StoreError, match="Upgrade BOS"):
        async with BosApp(on_postgres()) as app:
            await job_queue(app.services)


async def test_a_deleted_chat_leaves_no_text_in_any_table(dsn, server):
    def tables_with_text():
        with psycopg.connect(dsn) as connection:
            tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            search = "SELECT FROM {} AS found WHERE found::text LIKE '%zebra%'"
            return {name for (name,) in tables if connection.execute(search.format(name)).rowcount}

    server.script("A zebra.", "A zebra.")
    async with gateway({"harness": ON_POSTGRES}) as client:
        services = client.gateway.current.app.services
        await ended(services, await enqueue_run(services, "A zebra?", surface="nanite", chat_id="c"))
        await client.post("/api/chats/c/messages", json={"text": "A zebra?"})
        assert tables_with_text() == {"bos_jobs", "bos_chat_records"}
        assert (await client.delete("/api/chats/c")).status_code == 200
        await eventually(lambda: not tables_with_text())
