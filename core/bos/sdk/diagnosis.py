"""Everything that would go wrong in a workspace, found by loading and building it for real."""

from bos.config.runtime import channel_arguments
from bos.core import AgentSpec, Finding
from bos.core.agent.interceptors import build_chain
from bos.core.cluster import cluster_of
from bos.core.extensions.modules import Rank
from bos.core.services import DEFAULT_SERVICES
from bos.sdk.authoring_checks import forgotten_decorators, outdated_install
from bos.sdk.examined import ExaminedApp

SLOW_IMPORT_SECONDS = 0.1


async def diagnose(app: ExaminedApp) -> list[Finding]:
    services, registry = app.services, app.registry
    for kind in DEFAULT_SERVICES:
        with app.noting_faults():
            await services.get(kind)  # type: ignore[call-overload]
    with app.noting_faults():
        await cluster_of(services)
    with app.noting_faults():
        await app.open_store()
        await services.chat_store.list_chats()
        if lock := getattr(services.chat_store, "lock", None):
            async with lock("boscli-doctor"):  # shows whether the store can be written to
                pass
    with app.noting_faults():
        await build_chain(registry, services.harness)
    for position, channel in enumerate(app.config.get("runtime", {}).get("channels", ())):
        with app.noting_faults():
            if channel.get("type") in registry.extensions("ep_channel"):
                arguments = await channel_arguments(registry, position, channel)
                await registry.invoke("ep_channel", channel["type"], **arguments)
    specs = await _build_agents(app)
    findings = [*_advice_on_models(specs), *_slow_imports(app)]
    with app.noting_faults():
        findings += [*forgotten_decorators(registry), *outdated_install(services.workspace)]
    if hook := registry.hook("bos_doctor_checks"):
        for result in hook(services=services, agents=specs):
            with app.noting_faults():
                result = [result] if isinstance(result, str | Finding) else result
                findings += [each if isinstance(each, Finding) else Finding(str(each)) for each in result]
    return [*registry.findings, *app.faults, *findings]


async def _build_agents(app: ExaminedApp) -> list[AgentSpec]:
    specs = []
    with app.noting_faults():
        if not app.faults:  # with a wrong main actor, say, this would only repeat it
            app.agent()
    for agent in app.every_agent():
        with app.noting_faults():
            spec, equipment = await agent.prepare()
            for tool in equipment.tools.values():
                with app.noting_faults():
                    await tool.load()
            specs.append(spec := app.with_model(spec))
            for model in filter(None, (spec.model, *spec.fallback_models)):
                provider = app.services.llm.provider_of(model)
                app.registry.require_settings(provider, ["messages", "model", "tools"])
            with app.registry.active():
                await equipment.system_prompt(app.sample_turn(spec, equipment))
    return specs


def _advice_on_models(specs: list[AgentSpec]) -> list[Finding]:
    if specs and not any(spec.model for spec in specs):
        return [
            Finding("No model is configured, so `ask` needs --model. Set BOS_MODEL, or `model` in the config.", False)
        ]
    return []


def _slow_imports(app: ExaminedApp) -> list[Finding]:
    return [
        Finding(
            f"{state.module} takes {state.import_seconds * 1000:.0f} ms to import, "
            f"{'on every run' if state.every_run else 'whenever it is used'}. Import large libraries inside functions.",
            fault=False,
        )
        for state in app.registry.modules
        if state.import_seconds > SLOW_IMPORT_SECONDS and not state.error and state.module.origin.rank > Rank.BUILT_IN
    ]
