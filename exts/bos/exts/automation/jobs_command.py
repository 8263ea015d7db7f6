"""List, show, retry and cancel background jobs."""

import json
from datetime import datetime
from typing import Any, get_args

import click

from bos.cli import (
    config_option,
    json_option,
    limit_option,
    print_json,
    print_list,
    print_table,
    print_text,
    print_warnings,
    run_in_app,
    shortened,
)
from bos.core import Finding, JobState, Services, did_you_mean, job_queue
from bos.exts.automation.gateway_note import note_if_no_gateway
from bos.exts.automation.jobs import cancel_job, list_jobs, retry_job, show_job
from bos.exts.automation.rules.events import ACTION_JOB, EVENT_JOB
from bos.exts.automation.runs import RUN
from bos.sdk import BosApp

_job_id = click.argument("job_id", metavar="ID")


@click.group(help=__doc__)
@config_option
def jobs() -> None:
    pass


@jobs.command("list")
@config_option
@click.option("--state", type=click.Choice(get_args(JobState)), help="Only jobs in this state.")
@click.option("--kind", metavar="KIND", help="Only this kind, such as agent_run, rule or event.")
@limit_option
@json_option
def list_command(as_json: bool, **filters: Any) -> None:
    """List the newest jobs."""

    async def listed(app: BosApp) -> list[dict[str, Any]]:
        if not (found := await list_jobs(app.services, **filters)) and filters["kind"]:
            await _note_if_unknown(app.services, filters["kind"])
        return found

    header = "ID", "STATE", "KIND", "CREATED", "PROMPT"
    print_list(run_in_app(listed), _cells, header, as_json=as_json, empty="No jobs found.", limit=filters["limit"])


@jobs.command()
@config_option
@_job_id
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a job, with its answer or error, and the calls that failed or were denied."""
    row = run_in_app(lambda app: show_job(app.services, job_id))
    if as_json:
        print_json(row)
        return
    run = row["payload"] if row["kind"] == RUN else {}
    facts = {
        **{key: row[key] for key in ("id", "kind", "state", "attempts")},
        "created": _local(row["created_at"]),
        "ended": row["ended_at"] and _local(row["ended_at"]),
        **{key: run.get(key) for key in ("actor", "chat_id", "channel", "channel_chat")},
    }
    print_table((key, value) for key, value in facts.items() if value is not None)
    parts = [
        ("Prompt", run["prompt"]) if run else ("Payload", row["payload"]),
        *((f"{call['tool']} failed", call["error"]) for call in row.get("failed_calls", ())),
        ("Result", row["result"]),
        ("Error", row["error"]),
    ]
    for title, value in parts:
        if value is not None:
            print_text(f"\n{title}:\n{value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")


@jobs.command()
@config_option
@_job_id
@json_option
def retry(job_id: str, as_json: bool) -> None:
    """Run a failed or cancelled job again."""
    row = run_in_app(lambda app: retry_job(app.services, job_id))
    print_json(row) if as_json else print_text(f"Queued {job_id} again.")
    note_if_no_gateway()


@jobs.command()
@config_option
@_job_id
@json_option
def cancel(job_id: str, as_json: bool) -> None:
    """Stop a queued or running job."""
    row = run_in_app(lambda app: cancel_job(app.services, job_id))
    print_json(row) if as_json else print_text(f"Cancelled {job_id}.")


async def _note_if_unknown(services: Services, kind: str) -> None:
    """It is no error: any extension may add a kind, and the queue knows only those that it holds."""
    queue = await job_queue(services)
    kinds = {RUN, ACTION_JOB, EVENT_JOB, *(job.kind for job in await queue.jobs(limit=1000))}
    if kind not in kinds and not await queue.jobs(kinds=[kind], limit=1):
        print_warnings([Finding(f"No job has the kind {kind!r}.{did_you_mean(kind, kinds)}")])


def _cells(row: dict[str, Any]) -> list[str]:
    prompt = row["payload"]["prompt"] if row["kind"] == RUN else ""
    if row["kind"] == ACTION_JOB:
        prompt = f"({row['payload']['rule']}, on {row['payload']['event']['event']})"
    return [row["id"], row["state"], row["kind"], _local(row["created_at"]), shortened(prompt, 50)]


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
