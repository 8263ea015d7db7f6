"""The shape of the config file. Importing this imports pydantic, so only a new or changed file pays for it."""

import re
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import TypedDict


def _matching(pattern: str, message: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(message)
        return value

    return AfterValidator(check)


def _named(entry: Any) -> Any:
    if isinstance(entry, dict) and not isinstance(entry.get("name"), str):
        raise ValueError('needs a name: write { name = "...", ... }.')
    if not isinstance(entry, str | dict):
        raise ValueError('should be a name, or a table such as { name = "...", ... }.')
    return entry


def _about(description: str, **options: Any) -> Any:
    return Field(description=description, **options)


Name = Annotated[str, _matching(r"\s*\S.*", "is empty. Give a value, or remove the key.")]
VariableName = Annotated[str, _matching(r"[^=\0]+", "is not a possible name for an environment variable.")]
VariableValue = Annotated[str, _matching(r"[^\0]*", "has a NUL character. Remove it.")]
ActorName = Annotated[
    str,
    _matching(
        r"[A-Za-z_][A-Za-z0-9_-]*", 'cannot be mentioned. Use a letter or "_", then letters, digits, "_" or "-".'
    ),
]
Table = dict[str, Any]


class Platform(TypedDict, total=False):
    envfile: Annotated[Name, _about("A dotenv file. Its values win over `envs` and the process's own.")]
    envs: Annotated[dict[VariableName, VariableValue], _about("Environment variables, set before `envfile`.")]
    extensions: Annotated[
        list[Name], _about("Folders, files and modules to load. `bos.exts` is all that is installed.")
    ]
    disabled_extensions: Annotated[list[Name], _about("Packages, files or extension names to leave out.")]
    agent_dirs: Annotated[list[Name], _about("Folders of `*.md` and `*.toml` agents.")]


class Harness(TypedDict, total=False):
    chat_store: Annotated[Name, _about("An `ep_chat_store`.")]
    consolidator: Annotated[Name, _about("An `ep_consolidator`.")]
    mail_route: Annotated[Name, _about("An `ep_mail_route`.")]
    job_runner: Annotated[Name, _about("An `ep_job_runner`.")]
    interceptors: Annotated[
        list[Annotated[str | Table, BeforeValidator(_named)]],
        _about("`ep_turn_interceptor` names, in order, or tables of `name` and settings."),
    ]


class Selection(TypedDict, total=False):
    enabled: Annotated[list[Name], _about("Names to include, in any letter case; `*` stands for any text.")]
    disabled: Annotated[list[Name], _about("Names to exclude from those.")]


class Tools(Selection, total=False):
    usages: Annotated[dict[str, str], _about("Guidance for the model, by tool. It replaces the tool's own.")]


class AgentDefaults(TypedDict, total=False):
    description: Annotated[str, _about("What the agent is for.")]
    system_prompt: Annotated[str, _about("The start of the system prompt. Plugins add sections after it.")]
    prompt_prefix: Annotated[str, _about("Text that goes before `system_prompt`, also before an inherited one.")]
    model: Annotated[Name, _about("`provider/model`.")]
    fallback_models: Annotated[list[Name], _about("Models to try in order when `model` fails.")]
    agent_name: Annotated[Name, _about("The identity that history and plugins see. By default, the agent's name.")]
    reasoning_effort: Annotated[Literal["low", "medium", "high"], _about("Passed to models that reason.")]
    max_tokens: Annotated[int, _about("A chat above this many tokens is summarised before its next turn.", gt=0)]
    max_iterations: Annotated[int, _about("Rounds of tool calls in a turn, after which the model must answer.", gt=0)]
    max_retries: Annotated[int, _about("Retries of a failed request, for each model.", ge=0, le=20)]
    stall_timeout: Annotated[float, _about("Seconds of silence after which a request counts as failed.", gt=0)]
    tool_timeout: Annotated[float, _about("Seconds that a tool call may take, unless the tool sets its own.", gt=0)]
    tool_noise_filter: Annotated[
        Literal["strip_all", "keep_all"], _about("Whether the model sees the tool calls of earlier turns.")
    ]
    history_attribution: Annotated[bool, _about("Start other agents' messages in the chat with `[their name]`.")]
    tools: Tools
    plugins: Selection
    plugin_bindings: Annotated[dict[str, Table], _about("Settings, by plugin.", alias="plugin-bindings")]


class AgentTable(AgentDefaults, total=False):
    parent: Annotated[Name, _about("An agent to inherit from.", alias="_parent")]


class AgentFile(AgentTable, total=False):
    name: Name


class AgentSection(TypedDict, total=False):
    defaults: AgentDefaults


class Gateway(TypedDict, total=False):
    host: Annotated[Name, _about("The address to listen on.")]
    port: Annotated[int, _about("0 takes a free port.", ge=0, le=65535)]
    api_key_env: Annotated[VariableName, _about("The variable that holds the gateway's key.")]
    allowed_hosts: Annotated[list[Name], _about("Names that clients may call the gateway by, beside its address.")]
    upload_dir: Annotated[Name, _about("Where uploads go.")]
    max_upload_bytes: Annotated[int, _about("The largest upload.", gt=0)]
    max_turns: Annotated[int, _about("Turns that it runs at once. By default any number, or 100 in a cluster.", gt=0)]


class ActorResolver(TypedDict, total=False):
    mention_prefix: Annotated[Name, _about("What starts a mention of an actor.")]


class Actor(TypedDict, total=False):
    agent: Required[Annotated[Name, _about("The agent that the actor runs.")]]
    display_name: Annotated[str, _about("The name that people see.")]
    restart_on_error: Annotated[bool, _about("Whether a crashed actor restarts.")]
    max_restarts: Annotated[int, _about("How often it may restart.", ge=0)]
    agent_cfg: Annotated[AgentDefaults, _about("Overrides, with the keys of `[agent.defaults]`.")]


class Channel(TypedDict, total=False):
    type: Required[Annotated[Name, _about("An `ep_channel`.")]]
    channel_id: Required[Annotated[Name, _about("Unique among the channels.")]]
    display_name: Annotated[str, _about("The name that people see.")]
    target_actor: Annotated[Name, _about("The actor that answers. By default, the main actor.")]
    settings: Annotated[Table, _about("Handed to the channel.")]


class Runtime(TypedDict, total=False):
    main_actor: Annotated[Name, _about("The actor that answers by default: `main`, or the only one.")]
    gateway: Gateway
    actor_resolver: ActorResolver
    actors: dict[ActorName, Actor]
    channels: list[Channel]


class Config(TypedDict, total=False):
    platform: Platform
    harness: Harness
    exts: Annotated[dict[str, dict[str, Table]], _about("Settings, by extension point and implementation.")]
    agent: AgentSection
    agents: dict[str, AgentTable]
    runtime: Runtime
