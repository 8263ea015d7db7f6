"""One turn, in an app of its own whose workspace is a copy and whose state is thrown away."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bos.core import (
    AgentResult,
    AgentSpec,
    Approver,
    BosError,
    ChatRecord,
    Request,
    Services,
    Stage,
    TurnContext,
    TurnEvent,
    TurnInterceptor,
    Usage,
    describe_exception,
    merge_tables,
    total_usage,
)
from bos.exts.evaluation.isolation.changes import FileChange
from bos.exts.evaluation.isolation.containment import Containment
from bos.exts.evaluation.isolation.copies import Copy, copy_of
from bos.exts.evaluation.isolation.snapshots import snapshot_of
from bos.exts.tools.contract import AUTHORED_FOLDERS
from bos.sdk import BosApp, new_chat_id

ISOLATED = "isolated"
"""True in the `metadata` of an isolated turn, also as the real app's `bos_run_event` hooks see it."""

_OVERRIDES = {
    "harness": {"chat_store": "InMemChatStore", "mail_route": "InMemMailRoute", "job_runner": "InProcJobRunner"},
    "options": {"codebase_context": {"enabled": False}},
}
_LEFT_OUT = (
    *("options.automation", "options.hooks", "learning"),
    *("exts.ep_chat_store", "exts.ep_mail_route", "exts.ep_job_runner", "exts.pep_run_ledger"),
)
_BARE: dict[str, Any] = {"tools": {"enabled": []}, "plugins": {"enabled": []}}


@dataclass(frozen=True)
class Trial:
    """What to run."""

    prompt: str | list[dict[str, Any]]
    model: str | None = None
    """By default, the agent's. A model that is named here never falls back on another."""
    agent: str | None = None
    agent_cfg: Mapping[str, Any] = field(default_factory=dict)
    """Overrides of the agent's table, such as `prompt_prefix` or `max_iterations`."""
    records: Sequence[ChatRecord] = ()
    """The chat so far. What they spent counts against `[options.session_budget]`."""
    approve: Approver | None = None
    """Asked about what the copy cannot contain, unless `[permissions]` allows it. Without one, that is denied."""
    interceptor: TurnInterceptor | None = None
    """It follows the configured ones, in subagents too. A call whose `tool_result` it sets is neither asked nor run."""
    chat_id: str = field(default_factory=new_chat_id)
    """For the real run ledger, as is `surface`. No real chat is read or written."""
    surface: str = "evaluation"
    on_event: Callable[[TurnEvent], object] | None = None
    timeout: float | None = None
    """Seconds for the turn."""


@dataclass
class Outcome:
    """What came of a trial."""

    model: str
    answer: str = ""
    error: str | None = None
    """Redacted. A run that failed still has its spending and its changes."""
    finish_reason: str = ""
    latency: float = 0
    """The turn's seconds, less any wait for the copy or for a person."""
    cost: float | None = None
    """US dollars; None if a price is unknown."""
    requests: list[Request] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    records: Sequence[ChatRecord] = ()
    """Those that the turn added, with its tool calls and their results."""

    @property
    def usage(self) -> Usage:
        return total_usage(self.requests)


async def run_isolated(services: Services, copy: Copy, trial: Trial, outcome: Outcome | None = None) -> Outcome:
    """Run the trial's turn in `copy`. A failure is in the outcome: only cancellation raises.

    An `outcome` that is given is filled in, and so tells what even a cancelled run has spent.

    The real app, `services`, gets one row in its run ledger and nothing else. Rules, outcome hooks and `[learning]`
    are off. File tools need no approval inside the copy; memories can be read but not changed.
    """
    outcome = outcome or Outcome(trial.model or "")
    try:
        await _run(services, copy, trial, outcome)
    except Exception as error:  # noqa: BLE001 - one trial's failure must spoil no other
        outcome.error = services.secrets.redact(describe_exception(error))
    try:
        outcome.changes = await copy.changes()
    except BosError as error:
        outcome.error = outcome.error or str(error)
    outcome.cost = services.cost(outcome.requests) if outcome.requests else None
    return outcome


async def consult(services: Services, model: str | None, instruction: str, prompt: str, *, surface: str) -> Outcome:
    """Ask a model that has no tools and no files, under the app's guards and budget, and in its ledger."""
    trial = Trial(prompt, model, agent_cfg={**_BARE, "system_prompt": instruction}, surface=surface)
    async with snapshot_of(services, {}) as snapshot, copy_of(snapshot) as copy:
        return await run_isolated(services, copy, trial)


async def _run(real: Services, copy: Copy, trial: Trial, outcome: Outcome) -> None:
    copy.start(map(os.path.normpath, real.sections.get("options.context_paths", ())))
    containment = Containment(real, copy, trial.approve, trial.model or trial.agent or "Trial")
    async with app_in(copy, real, containment.approve) as app:
        overrides = {**({"model": trial.model, "fallback_models": []} if trial.model else {}), **trial.agent_cfg}
        root = _RootTurn(outcome)
        app.services.interceptors += [root, *filter(None, [trial.interceptor]), containment]
        store = app.services.chat_store
        if trial.records:
            await store.append(trial.chat_id, trial.records)
        agent = await app.build_agent(trial.agent, overrides)
        spec, _ = await agent.prepare()
        outcome.model = app.services.llm.resolve_model(spec.model)
        started = time.monotonic()
        try:
            async with _in_ledger(real, spec, trial, outcome) as finish, asyncio.timeout(trial.timeout):
                result = await agent.run(trial.chat_id, trial.prompt, on_event=trial.on_event, metadata=_marks(trial))
                finish(result)
        except TimeoutError:
            raise BosError(f"The turn was stopped after {trial.timeout:g} s.") from None
        finally:
            outcome.latency = time.monotonic() - started - containment.waited
            outcome.records = (await store.read(trial.chat_id))[len(trial.records) :]
        outcome.answer, outcome.finish_reason = real.secrets.redact(result.output), result.finish_reason


def _marks(trial: Trial) -> dict[str, Any]:
    return {"surface": trial.surface, ISOLATED: True}


@contextlib.asynccontextmanager
async def app_in(copy: Copy, real: Services, approve: Approver | None = None) -> AsyncIterator[BosApp]:
    """An app like the real one, whose workspace is the copy, and whose state goes away with it."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.getMessage() not in told

    parent, logger, told = BosApp.of(real), logging.getLogger("bos"), set(real.registry.warnings)
    overrides = merge_tables(_OVERRIDES, _showing_history(copy, real))
    workspace = parent.workspace.derive(copy.workspace, copy.state, overrides=overrides, without=_LEFT_OUT)
    logger.addFilter(is_news)
    try:
        async with parent.derive(workspace, approve=approve) as app:
            if real.bos_dir.is_dir() and not real.workspace.is_relative_to(real.bos_dir):
                app.services.private_paths += [at for at in real.bos_dir.iterdir() if at.name not in AUTHORED_FOLDERS]
            yield app
    finally:
        logger.removeFilter(is_news)


def _showing_history(copy: Copy, real: Services) -> dict[str, Any]:
    """The copy's git reads the real repository's objects, which the sandbox hides if they are under /tmp."""
    registry, repository = real.registry, copy.snapshot.repository
    sandbox = registry.extensions("pep_sandbox").get(
        registry.tables.get("ep_tool", {}).get("Bash", {}).get("sandbox", "")
    )
    if not (repository and sandbox and sandbox.name == "Bubblewrap"):
        return {}
    paths = [*registry.configured(sandbox).get("read_only", ()), repository.objects]
    return {"exts": {"pep_sandbox": {sandbox.name: {"read_only": [*map(str, paths)]}}}}


class _RootTurn:
    """Follows what the turn spends."""

    stages = ("prepare", "error")

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        if not context.parent:
            self._outcome.requests = context.spending.requests


@contextlib.asynccontextmanager
async def _in_ledger(
    real: Services, spec: AgentSpec, trial: Trial, outcome: Outcome
) -> AsyncIterator[Callable[[AgentResult], None]]:
    """The real app's ledgers hear of the turn as one run, with what its subagents spent."""
    turn = TurnContext(real, spec, trial.chat_id, os.urandom(8).hex(), outcome.model, "", metadata=_marks(trial))
    if ledgers := real.registry.hook("bos_run_event"):
        turn.handlers.append(lambda event: ledgers(event=event, turn=turn))
    results: list[AgentResult] = []
    turn.emit("turn_start", model=turn.model)
    try:
        yield results.append
    except BaseException as error:
        turn.error = error
        raise
    finally:
        for request in outcome.requests:
            turn.spending.add(request)
        if turn.error:
            turn.emit("error", real.secrets.redact(describe_exception(turn.error)), usage=turn.usage)
        else:
            turn.emit("turn_end", result=results[0], usage=turn.usage)
