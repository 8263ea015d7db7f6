"""Registers the PostgreSQL services. Each imports psycopg only when it is selected."""

from bos.core import ChatStore, JobRunner, MailRoute, Services, ep_chat_store, ep_job_runner, ep_mail_route

_EXTRA = "bos-framework[postgres]"
_DRIVER = dict.fromkeys(["psycopg", "psycopg_pool"], _EXTRA)


@ep_chat_store(name="PostgresChatStore", requires=_DRIVER)
async def postgres_chat_store(services: Services, dsn: str = "", cache_bytes: int = 32 * 2**20) -> ChatStore:
    """Keeps chats in a PostgreSQL database that several machines share."""
    from bos.exts.postgres.store import open_store

    return await open_store(services, dsn, cache_bytes=cache_bytes)


@ep_mail_route(name="PostgresMailRoute", requires=_DRIVER | {"procrastinate": _EXTRA})
async def postgres_mail_route(services: Services, dsn: str = "") -> MailRoute:
    """Carries mail through a PostgreSQL database that several machines share."""
    from bos.exts.postgres.mail import open_mail

    return await open_mail(services, dsn)


@ep_job_runner(name="PostgresJobRunner", requires=_DRIVER | {"procrastinate": _EXTRA})
async def postgres_job_runner(services: Services, dsn: str = "") -> JobRunner:
    """Runs jobs from a PostgreSQL database that several machines share."""
    from bos.exts.postgres.jobs import open_jobs

    return await open_jobs(services, dsn)
