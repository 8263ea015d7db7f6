"""Where queued runs and schedules join BOS. Each part is imported when it is used."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any

from bos.core import About, Finding, JobQueue, Services, ToolContext, ep_tool, hookimpl


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from annotated_types import Ge, Le

    from bos.exts.automation.schedule_options import CONCURRENT_RUNS, DEFAULT_CONCURRENT_RUNS, SECTION, ScheduledJob

    about = About("How many unattended runs each gateway works on at once.", default=DEFAULT_CONCURRENT_RUNS)
    return {SECTION: list[ScheduledJob], CONCURRENT_RUNS: Annotated[int, Ge(1), Le(1000), about]}


@hookimpl
def bos_doctor_checks(services: Services) -> Iterable[Finding]:
    """Names each scheduled job that cannot run."""
    from bos.exts.automation.schedules import configured

    return [Finding(str(problem)) for problem in configured(services)[1]]


@hookimpl
def bos_gateway_tasks(runtime: Any) -> Iterable[Callable[[], Awaitable[object]]]:
    """Serves queued runs and schedules."""
    from bos.exts.automation.runs import serve_runs
    from bos.exts.automation.schedule_options import SECTION
    from bos.exts.automation.ticking import serve_schedules

    services = runtime.app.services

    async def if_queued(serve: Callable[[], Awaitable[None]]) -> None:
        # A runner that keeps no jobs is a fault only if there are schedules.
        if services.sections.get(SECTION) or isinstance(await services.get("job_runner"), JobQueue):
            await serve()

    servers = partial(serve_runs, runtime), partial(serve_schedules, services, runtime.stopping)
    return [partial(if_queued, serve) for serve in servers]


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds POST /v1/sessions/{id}/nanite and GET /v1/jobs/{id}."""
    from bos.exts.automation.routes import ENDPOINTS

    return ENDPOINTS


@ep_tool(
    name="Schedule",
    description="Manage prompts that run unattended on a cron schedule, each time in a new chat.",
    parameters={
        "properties": {
            "action": {"type": "string", "enum": ["list", "create", "update", "delete"]},
            **{key: {"type": "string"} for key in ("name", "cron", "prompt")},
            "timezone": {"type": "string", "description": "IANA; default UTC"},
        },
        "required": ["action"],
    },
)
async def schedule(
    context: ToolContext,
    action: str,
    name: str = "",
    cron: str | None = None,
    prompt: str | None = None,
    timezone: str | None = None,
) -> Any:
    from bos.exts.automation.schedule_tool import manage

    return await manage(context, action, name, {"cron": cron, "prompt": prompt, "timezone": timezone})
