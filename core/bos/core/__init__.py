"""The public API for extensions."""

from bos.core.about import About
from bos.core.agent.agent import Agent
from bos.core.agent.assembly import estimate_tokens, state_in
from bos.core.agent.spec import AgentSpec, select
from bos.core.agent.tool_caller import ToolCaller
from bos.core.approval import ApprovalRequest, Approver, Decision
from bos.core.atomic import write_atomically
from bos.core.bindings import check_binding
from bos.core.cache import digest, read_cache, write_cache
from bos.core.contexts import Stage, ToolContext, TurnContext
from bos.core.contract import (
    SUBCHAT,
    AgentPlugin,
    Channel,
    ChannelMailBox,
    ChatInfo,
    ChatRecord,
    ChatStore,
    Consolidator,
    Envelope,
    HarnessPlugin,
    JobRunner,
    MailBox,
    MailRoute,
    PluginServices,
    TurnInterceptor,
    ep_agent,
    ep_channel,
    ep_chat_store,
    ep_consolidator,
    ep_job_runner,
    ep_mail_route,
    ep_plugin,
    ep_provider,
    ep_tool,
    ep_turn_interceptor,
)
from bos.core.errors import (
    AbortTurn,
    BosError,
    ConfigError,
    ExtensionError,
    Finding,
    OutputError,
    Problem,
    ProviderError,
    StoreError,
    ToolError,
    describe_exception,
    did_you_mean,
)
from bos.core.events import AgentResult, TurnEvent
from bos.core.extensions.hooks import hookimpl
from bos.core.extensions.modules import Extension
from bos.core.extensions.points import ExtensionPoint
from bos.core.extensions.signatures import Setting
from bos.core.extensions.stamps import file_version
from bos.core.extensions.tools import ToolRegistry
from bos.core.files import file_stem, store_errors
from bos.core.folders import cache_folder, config_folder, data_folder
from bos.core.formats import check_format
from bos.core.frontmatter import split_frontmatter
from bos.core.jobs import Job, JobQueue, JobState, job_queue
from bos.core.journal import Journal
from bos.core.json_schema import compile_schema
from bos.core.jsonl import JsonlFile, decode_line, encode_line
from bos.core.llm import CallStarted, LLMResponse, Message, Notice, ProviderStream, Reasoning, ToolCallRequest, Usage
from bos.core.network import curl_options, is_loopback
from bos.core.secrets import REDACTED, Secrets
from bos.core.services import Services
from bos.core.spending import Request, requests_in, total_usage
from bos.core.sqlite import SqliteSchema
from bos.core.tables import leaves, merge_tables, value_at
from bos.core.text import clean_json, clean_text, printable, read_text
from bos.core.threads import run_in_thread

__all__ = [
    "REDACTED",
    "SUBCHAT",
    "AbortTurn",
    "About",
    "Agent",
    "AgentPlugin",
    "AgentResult",
    "AgentSpec",
    "ApprovalRequest",
    "Approver",
    "BosError",
    "CallStarted",
    "Channel",
    "ChannelMailBox",
    "ChatInfo",
    "ChatRecord",
    "ChatStore",
    "ConfigError",
    "Consolidator",
    "Decision",
    "Envelope",
    "Extension",
    "ExtensionError",
    "ExtensionPoint",
    "Finding",
    "HarnessPlugin",
    "Job",
    "JobQueue",
    "JobRunner",
    "JobState",
    "Journal",
    "JsonlFile",
    "LLMResponse",
    "MailBox",
    "MailRoute",
    "Message",
    "Notice",
    "OutputError",
    "PluginServices",
    "Problem",
    "ProviderError",
    "ProviderStream",
    "Reasoning",
    "Request",
    "Secrets",
    "Services",
    "Setting",
    "SqliteSchema",
    "Stage",
    "StoreError",
    "ToolCallRequest",
    "ToolCaller",
    "ToolContext",
    "ToolError",
    "ToolRegistry",
    "TurnContext",
    "TurnEvent",
    "TurnInterceptor",
    "Usage",
    "cache_folder",
    "check_binding",
    "check_format",
    "clean_json",
    "clean_text",
    "compile_schema",
    "config_folder",
    "curl_options",
    "data_folder",
    "decode_line",
    "describe_exception",
    "did_you_mean",
    "digest",
    "encode_line",
    "ep_agent",
    "ep_channel",
    "ep_chat_store",
    "ep_consolidator",
    "ep_job_runner",
    "ep_mail_route",
    "ep_plugin",
    "ep_provider",
    "ep_tool",
    "ep_turn_interceptor",
    "estimate_tokens",
    "file_stem",
    "file_version",
    "hookimpl",
    "is_loopback",
    "job_queue",
    "leaves",
    "merge_tables",
    "printable",
    "read_cache",
    "read_text",
    "requests_in",
    "run_in_thread",
    "select",
    "split_frontmatter",
    "state_in",
    "store_errors",
    "total_usage",
    "value_at",
    "write_atomically",
    "write_cache",
]
