"""Where shadow evals join BOS. Each part is imported when it is used."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from bos.core import AgentPlugin, Finding, HarnessPlugin, Services, TurnInterceptor, ep_plugin, hookimpl

_SWITCH = "learning.shadow.enabled"


@ep_plugin(name="ShadowCapture", always=True, when=_SWITCH)
class ShadowCapture(HarnessPlugin, AgentPlugin):
    """Captures real turns, for shadow evals to replay."""

    async def setup(self, services: Services) -> None:
        from bos.exts.evaluation.shadow.recording import Recorder

        self._recorder = Recorder(services)

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self._recorder]


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from bos.exts.evaluation.shadow.options import SECTION, section_type

    return {SECTION: section_type()}


@hookimpl
def bos_doctor_checks(services: Services) -> Iterable[Finding]:
    """Names each scorer, model and agent of `[learning.shadow]` that does not exist."""
    from bos.exts.evaluation.shadow.options import mistakes

    return [Finding(each) for each in mistakes(services)] if services.sections.get(_SWITCH) else []


@hookimpl
def bos_chat_deleted(services: Services, chat_id: str) -> None:
    """Removes the chat's captures and scorecards."""
    if os.path.isdir(services.bos_dir / "shadow"):
        from bos.exts.evaluation.shadow.storage import Store

        store = Store(services)
        store.remove(store.names(chat_id))


@hookimpl
def bos_gateway_tasks(runtime: Any) -> Iterable[Callable[[], Awaitable[object]]]:
    """Replays captures, and removes old ones."""
    if not runtime.app.services.sections.get(_SWITCH):
        return []
    from bos.exts.evaluation.shadow.worker import queue_replays, serve_replays

    return [partial(work, runtime.app.services, runtime.stopping) for work in (queue_replays, serve_replays)]


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds GET and DELETE under /v1/shadow-evals."""
    from bos.exts.evaluation.shadow.routes import ENDPOINTS

    return ENDPOINTS
