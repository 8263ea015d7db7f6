"""Where rules, outcome hooks and signals join an app. Without their config, nothing else here is imported."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from bos.core import About, AgentPlugin, Finding, HarnessPlugin, Services, TurnInterceptor, ep_plugin, hookimpl

RULES = "options.automation.rules"
HOOKS = "options.hooks.outcomes"
INGRESS = "options.health_signals_ingress"


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from bos.exts.automation.rules.settings import Hooks, Ingress, Rule

    return {
        RULES: Annotated[list[Rule], About("Actions that events trigger.")],
        HOOKS: Annotated[Hooks, About("Shell commands that get an event as JSON on their standard input.")],
        INGRESS: Annotated[Ingress, About("Alerts from outside, for rules and outcome hooks.")],
    }


@ep_plugin(name="AutomationRules", always=True, when=RULES)
class AutomationRules(HarnessPlugin, AgentPlugin):
    """Queues the actions of `[[options.automation.rules]]`."""

    section = RULES

    async def setup(self, services: Services) -> None:
        from bos.exts.automation.rules.dispatch import dispatcher_of
        from bos.exts.automation.rules.watching import Watcher

        dispatcher = await dispatcher_of(services)
        self._watcher = Watcher(dispatcher, [each for each in dispatcher.listeners if each.section == self.section])

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self._watcher] if self._watcher.listeners else []


@ep_plugin(name="OutcomeHooks", always=True, when=HOOKS)
class OutcomeHooks(AutomationRules):
    """Runs the commands of `[options.hooks.outcomes]`."""

    section = HOOKS


@hookimpl
def bos_gateway_tasks(runtime: Any) -> Iterable[Any]:
    """Runs the jobs of rules and events."""
    if not _is_configured(runtime.app.services):
        return []
    from bos.exts.automation.rules.serving import serve_actions, serve_events

    return [partial(serve_actions, runtime), partial(serve_events, runtime)]


@hookimpl
def bos_gateway_routes(services: Services) -> Iterable[Any]:
    """Adds POST /v1/health-signals, if it is enabled."""
    if not services.sections.get(INGRESS, {}).get("enabled"):
        return []
    from bos.exts.automation.rules.signals import ENDPOINT

    return [ENDPOINT]


@hookimpl
def bos_doctor_checks(services: Services) -> Iterable[Finding]:
    """Names each rule and outcome hook that cannot work."""
    if not _is_configured(services):
        return []
    from bos.exts.automation.rules.listeners import read_listeners

    return [Finding(problem) for problem in read_listeners(services)[1]]


def _is_configured(services: Services) -> bool:
    return any(services.sections.get(section) for section in (RULES, HOOKS, INGRESS))
