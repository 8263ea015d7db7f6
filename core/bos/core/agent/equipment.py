"""Gives an agent its plugins, tools and interceptors."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

from bos.core.agent.interceptors import Chain, Link, build_chain
from bos.core.agent.spec import AgentSpec, select, select_by
from bos.core.agent.tool import Tool
from bos.core.contexts import TurnContext
from bos.core.contract import AGENT_PLUGIN_METHODS, AgentPlugin, HarnessPlugin, ep_tool
from bos.core.errors import BosError, ConfigError, ExtensionError, did_you_mean, nearest
from bos.core.extensions.modules import Extension, Rank
from bos.core.extensions.points import Declaration, collecting, require_methods
from bos.core.extensions.registry import Registry, blaming, resolved
from bos.core.extensions.tools import remembering_summaries
from bos.core.services import Services
from bos.core.tables import copied, merge_tables
from bos.core.text import clean_text


class Equipment(NamedTuple):
    tools: dict[str, Tool]
    schemas: list[dict[str, Any]]
    base_prompt: str
    plugins: list[tuple[str, AgentPlugin]]
    interceptors: Chain

    async def system_prompt(self, context: TurnContext, *more: str) -> str:
        sections = await self._sections("get_system_prompt_section", context)
        return clean_text("\n\n".join(filter(None, [self.base_prompt, *sections, *more])))

    async def summary_sections(self, context: TurnContext) -> list[str]:
        return await self._sections("get_summary_section", context)

    async def turn_notes(self, context: TurnContext) -> list[str]:
        return await self._sections("get_turn_note", context)

    async def _sections(self, method: str, context: TurnContext) -> list[str]:
        sections, nothing = [], getattr(AgentPlugin, method)
        for label, plugin in self.plugins:
            if getattr(ask := getattr(plugin, method, nothing), "__func__", ask) is not nothing:
                with blaming(label):
                    if section := await resolved(ask(context)):
                        sections.append(str(section))
        return sections


async def equip(spec: AgentSpec, services: Services) -> Equipment:
    registry = services.registry
    installed = dict(sorted(registry.extensions("ep_plugin").items()))
    # An `always` plugin carries out an option of the whole app, so an agent's own lists do not apply to it.
    always = [name for name, each in installed.items() if each.metadata.get("always")]
    optional = {name: each for name, each in installed.items() if name not in always}
    in_force = [name for name in always if _is_on(installed[name].metadata.get("when"), services)]
    selected = _usable(optional, spec.plugins, registry)

    plugins: list[tuple[str, AgentPlugin]] = []
    declared: list[tuple[Extension, Declaration]] = []
    interceptors = Chain()
    for extension in (installed[name] for name in (*in_force, *selected)):
        plugin = await _bind(extension, spec, services)
        plugins.append((str(extension), plugin))
        with blaming(str(extension)), collecting() as own:
            await resolved(plugin.register_tools(ep_tool))  # type: ignore[func-returns-value]
            declared += [(extension, each) for each in own if each.point == "ep_tool"]
            for interceptor in plugin.get_interceptors():
                require_methods(interceptor, ["intercept"], f"An interceptor of {extension}")
                interceptors.append(Link.of(str(extension), interceptor))
    interceptors += await build_chain(registry, services.harness)
    interceptors += [Link.of(type(each).__name__, each) for each in services.interceptors]

    available = {**registry.extensions("ep_tool"), **_plugin_tools(declared, spec, registry)}
    exempt = (tool.name for by, tool in declared if by.name in always and not by.metadata.get("filtered_tools"))
    chosen = {*_usable(available, spec.tools, registry), *exempt}
    # Sorted, because a provider's prompt cache needs the same bytes on every turn.
    names = select(sorted(chosen), disabled=services.disabled_tools)
    tools = {name: Tool(available[name], registry, spec.tool_timeout) for name in names}
    _warn_of_unknown_names(spec, services, available, len(selected) == len(optional))
    schemas = [tool.schema for tool in tools.values() if not tool.extension.metadata.get("hidden")]
    return Equipment(tools, schemas, _base_prompt(spec, tools), plugins, interceptors)


def _is_on(key: str | None, services: Services) -> bool:
    return key is None or services.sections.get(key, False) is not False


def _plugin_tools(
    declared: list[tuple[Extension, Declaration]], spec: AgentSpec, registry: Registry
) -> dict[str, Extension]:
    remembering_summaries([declaration for _, declaration in declared])
    tools: dict[str, Extension] = {}
    for plugin, declaration in declared:
        if declaration.name in tools:
            raise ConfigError(f"Two plugins of agent {spec.name!r} add a tool {declaration.name!r}. Disable one.")
        tools[declaration.name] = Extension.of(declaration, plugin.origin)
        registry.configured(tools[declaration.name])
    return tools


def _usable(available: dict[str, Extension], table: Mapping[str, Any], registry: Registry) -> list[str]:
    """The selected names, less those that lack a module. One that was asked for by name gets a warning."""
    problems = {name: available[name].why_unusable() for name in select_by(available, table)}
    named = {pattern.lower() for pattern in table.get("enabled", ())}
    for name, problem in problems.items():
        if problem and name.lower() in named:
            registry.warn(problem)
    return [name for name, problem in problems.items() if not problem]


async def _bind(extension: Extension, spec: AgentSpec, services: Services) -> AgentPlugin:
    shared = await services.resource(("plugin", extension.name), partial(_running, extension, services))
    with blaming(str(extension)):
        binding = spec.plugin_bindings.get(extension.name, {})
        defaults = shared.default_config()
        config = {**copied(merge_tables(defaults, binding)), "agent_name": spec.agent_name}
        try:
            await resolved(shared.validate_config(config))  # type: ignore[func-returns-value]
        except (ValueError, TypeError) as error:
            key = f"agents.{spec.name}.plugin-bindings.{extension.name}"
            raise ConfigError(services.registry.sources.problem(key, str(error))) from error
        plugin: AgentPlugin = await resolved(shared.bind(config))
    require_methods(plugin, AGENT_PLUGIN_METHODS, f"What bind() returned in {extension}")
    if extension.origin.rank > Rank.BUILT_IN:
        _refuse_misspelt_methods(extension, shared, plugin)
    for key in binding.keys() - defaults.keys():
        if hint := did_you_mean(key, defaults, list_choices=False):
            services.registry.warn(f"Agent {spec.name!r}: {extension.name} has no default for {key!r}.{hint}")
    return plugin


def _refuse_misspelt_methods(extension: Extension, shared: object, bound: object) -> None:
    """A base class stands in for any method that is missing, so a guard under a wrong name would be dropped."""
    contract = {name for base in (HarnessPlugin, AgentPlugin) for name in vars(base) if not name.startswith("_")}
    for kind in {type(shared), type(bound)}:
        inherited = {
            name
            for name in contract
            if getattr(kind, name, 0) in (vars(HarnessPlugin).get(name), vars(AgentPlugin).get(name))
        }
        for name in set(dir(kind)) - contract:
            if name[0] != "_" and (meant := nearest(name, inherited, 0.9)):
                raise ExtensionError(f"{extension}: BOS never calls {kind.__name__}.{name}. Did you mean {meant}?")
    is_unbound = type(bound) is AgentPlugin and not isinstance(shared, AgentPlugin)
    if is_unbound and (unused := [name for name in AGENT_PLUGIN_METHODS if hasattr(shared, name)]):
        raise ExtensionError(f"{extension}: BOS never calls its {unused[0]}. Inherit from AgentPlugin too.")


@asynccontextmanager
async def _running(extension: Extension, services: Services) -> AsyncIterator[HarnessPlugin]:
    plugin: HarnessPlugin = await services.registry.invoke(extension.point, extension.name)
    with blaming(f"setup() of {extension}"):
        await resolved(plugin.setup(services))
    try:
        yield plugin
    finally:
        try:
            with blaming(f"teardown() of {extension}"):
                await resolved(plugin.teardown())
        except BosError as error:
            services.registry.warn(str(error))


def _base_prompt(spec: AgentSpec, tools: dict[str, Tool]) -> str:
    usages = {name: tool.extension.metadata.get("usage") for name, tool in tools.items()}
    for pattern, usage in spec.tools.get("usages", {}).items():
        usages.update(dict.fromkeys(select(tools, [pattern]), usage))
    guidance = "\n".join(f'<tool name="{name}">\n{usage.strip()}\n</tool>' for name, usage in usages.items() if usage)
    listed = guidance and f"<available_tools>\n{guidance}\n</available_tools>"
    return "\n\n".join(filter(None, [spec.prompt_prefix.strip(), spec.system_prompt.strip(), listed]))


def _warn_of_unknown_names(spec: AgentSpec, services: Services, tools: Collection[str], has_all_plugins: bool) -> None:
    registry = services.registry

    def check(key: str, patterns: Iterable[str], names: Collection[str]) -> None:
        for pattern in patterns:
            if "*" not in pattern and not select(names, [pattern]):
                hint = did_you_mean(pattern, names, list_choices=False) or " Install it, or remove the name."
                registry.warn(f"Agent {spec.name!r}: {key} names {pattern!r}, which is not available.{hint}")

    for key, patterns in spec.tools.items():
        check(f"tools.{key}", patterns, tools)
    for key, patterns in services.named_tools.items() if has_all_plugins else ():
        check(key, patterns, tools)
    for key, patterns in spec.plugins.items():
        check(f"plugins.{key}", patterns, registry.names("ep_plugin"))
    for name in spec.plugins.get("disabled", ()):
        if (plugin := registry.extensions("ep_plugin").get(name)) and plugin.metadata.get("always"):
            registry.warn(f"Agent {spec.name!r}: {name} applies to every agent. Switch it off in [options] instead.")
    for name in spec.plugin_bindings:
        if not registry.knows("ep_plugin", name):
            reason = registry.why_missing("ep_plugin", name)
            registry.warn(f"Agent {spec.name!r}: plugin-bindings is ignored: {reason}")
    # Only now are the tools of plugins known. One that this agent lacks may belong to another agent's plugin.
    for name in registry.tables.get("ep_tool", {}):
        if name not in tools and (has_all_plugins or did_you_mean(name, tools, list_choices=False)):
            warn_of_ignored_table(registry, "ep_tool", name, tools)


def warn_of_ignored_table(registry: Registry, point: str, name: str, known: Collection[str]) -> None:
    key = f"exts.{point}.{name}"
    reason = f"there is no {point} of that name.{did_you_mean(name, known, list_choices=point != 'ep_tool')}"
    registry.warn(f"{registry.sources.layer_of(key).source}: {key} is ignored: {reason}")
