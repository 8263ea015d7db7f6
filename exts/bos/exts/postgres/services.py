"""Registers the PostgreSQL services. Each imports psycopg only when it is selected."""

from bos.core import ChatStore, JobRunner, MailRoute, Services, ep_chat_store, ep_job_runner, ep_mail_route
from bos.exts.ledger.contract import RunLedger, pep_run_ledger
from bos.exts.memory.contract import MemoryBackend, pep_memory_backend

_EXTRA = "bos-framework[postgres]"
_DRIVER = dict.fromkeys(["psycopg", "psycopg_pool"], _EXTRA)


@ep_chat_store(name="PostgresChatStore", requires=_DRIVER)
async def postgres_chat_store(services: Services, dsn: str = "", cache_bytes: int = 32 * 2**20) -> ChatStore:
    """Keeps chats in a PostgreSQL database that several machines share."""
    from bos.exts.postgres.store import open_store

    return await open_store(services, dsn, cache_bytes=cache_bytes)


@pep_run_ledger(name="PostgresRunLedger", requires=_DRIVER, chat_store="PostgresChatStore")
async def postgres_run_ledger(services: Services, max_lines: int = 100_000) -> RunLedger:
    """Keeps the newest lines of the run ledger, two for each turn, in the chats' database."""
    from bos.exts.postgres.ledger import open_ledger

    return await open_ledger(services, max_lines=max_lines)


@pep_memory_backend(name="PostgresMemoryBackend", requires=_DRIVER, chat_store="PostgresChatStore")
async def postgres_memory_backend(services: Services, max_memories: int = 200_000) -> MemoryBackend:
    """Keeps memories in the chats' database. `max_memories` applies to each scope."""
    from bos.exts.postgres.memory import open_memory

    return await open_memory(services, max_memories=max_memories)


@ep_mail_route(name="PostgresMailRoute", requires=_DRIVER)
async def postgres_mail_route(services: Services, dsn: str = "", takeover_seconds: float = 10) -> MailRoute:
    """Carries mail through a PostgreSQL database that several machines share."""
    from bos.exts.postgres.mail import open_mail

    return await open_mail(services, dsn, takeover_seconds)


@ep_job_runner(name="PostgresJobRunner", requires=_DRIVER | {"procrastinate": _EXTRA})
async def postgres_job_runner(
    services: Services,
    dsn: str = "",
    takeover_seconds: float = 10,
    max_crashes: int = 3,
    keep_days: float = 7,
    keep_jobs: int = 100_000,
    max_concurrency: int = 4,
    drain_timeout: float = 60,
) -> JobRunner:
    """Runs jobs from a PostgreSQL database that several machines share."""
    from bos.exts.postgres.jobs import open_jobs
    from bos.exts.postgres.jobs_upkeep import Limits

    limits = Limits(takeover_seconds, max_crashes, keep_days, keep_jobs, max_concurrency, drain_timeout)
    return await open_jobs(services, dsn, limits)
