"""Removing or renaming one of these breaks users' programs, and adding one is a promise."""

import importlib
import re
from pathlib import Path

import pytest

PUBLIC = {
    "bos.core": """
        AbortTurn About Agent AgentPlugin AgentResult AgentSpec ApprovalRequest Approver BosError CallStarted Channel
        ChannelMailBox ChatInfo ChatRecord ChatStore ConfigError Consolidator Decision Envelope Extension
        ExtensionError ExtensionPoint Finding HarnessPlugin Job JobQueue JobRunner JobState Journal JsonlFile
        LLMResponse MailBox MailRoute Message Notice OutputError PluginServices Problem ProviderError
        ProviderStream REDACTED Reasoning Request SUBCHAT Secrets Services Setting SqliteSchema Stage
        StoreError ToolCallRequest ToolCaller ToolContext ToolError ToolRegistry TurnContext TurnEvent
        TurnInterceptor Usage cache_folder check_binding check_format
        clean_json clean_text compile_schema config_folder
        curl_options data_folder decode_line describe_exception did_you_mean digest
        encode_line ep_agent ep_channel
        ep_chat_store ep_consolidator ep_job_runner ep_mail_route ep_plugin ep_provider ep_tool ep_turn_interceptor
        estimate_tokens file_stem file_version hookimpl is_loopback job_queue leaves merge_tables printable read_cache
        read_text requests_in run_in_thread select split_frontmatter state_in store_errors total_usage value_at
        write_atomically write_cache
    """,
    "bos.config": """
        NoWorkspaceError PROJECT_FILES Workspace
    """,
    "bos.sdk": """
        Agent AgentResult BosApp Proposal SettingChange Settings TurnEvent Workspace adding_turn change_setting
        change_state charge_chat check_chat_id find_chats list_chats new_chat_id propose_settings require_chat show_chat
    """,
    "bos.gateway": """
        Call Endpoint Frame Gateway Refusal Runtime Subscription Ticket cancel_message
        event_stream
    """,
    "bos.cli": """
        config_arguments config_option connect_to_gateway current_workspace json_option limit_option print_json
        print_list print_table print_text print_warnings require_consent reserved_stdout run_in_app shortened
        terminal_approver
    """,
    "bos.testing": """
        ChannelContract ChatStoreContract IsolatedApp JobQueueContract JobRunnerContract MailRouteContract
        ProviderContract ScriptExhausted ScriptedProvider call_tool calls
    """,
}


CONTRACTS = {
    "automation.rules": "Firing pep_rule_action",
    "evaluation": "Attempt Score pep_scorer",
    "ledger": "RunLedger pep_run_ledger",
    "mcp_server": "pep_mcp_tool",
    "memory": "Consolidation Memory MemoryBackend pep_memory_backend pep_memory_consolidator",
    "shell": "pep_sandbox",
    "skills": "Skill SkillsLoader pep_skills_loader",
    "tools": "pep_checkpoints",
    "tui": "Tui pep_tui_command",
}
PINNED = {
    module: names.split()
    for module, names in (PUBLIC | {f"bos.exts.{each}.contract": names for each, names in CONTRACTS.items()}).items()
}
DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("package", PUBLIC)
def test_a_package_exports_these_names(package):
    assert sorted(importlib.import_module(package).__all__) == PINNED[package]


def test_the_reference_describes_these_names_and_no_others():
    _, *sections = (DOCS / "reference/api.md").read_text().split("\n## `")
    described = re.compile(r"^\| `(?:class |async )?(\w+).*` \| \S.* \|$", re.MULTILINE)
    assert {each.partition("`")[0]: sorted({*described.findall(each)}) for each in sections} == PINNED


def test_the_manual_shows_each_name():
    manual = "\n".join(page.read_text() for page in DOCS.glob("*.md"))
    imported = re.findall(r"^ *from bos\S* import (.*)", manual, re.MULTILINE)
    quoted = re.findall(r"(?<!`)`(?:await |async with |with |@|bos\.\w+\.)?(\w+)(?:[(\[.][^`]*)?`", manual)
    shown = {*quoted, *", ".join(imported).split(", ")}
    assert {name for names in PINNED.values() for name in names} - shown == set()
