"""Removing or renaming one of these breaks users' programs, and adding one is a promise."""

import importlib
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
        TurnInterceptor Usage cache_folder check_binding check_format check_job_timing
        clean_json clean_text compile_schema config_folder
        curl_options data_folder decode_line describe_exception did_you_mean encode_line ep_agent ep_channel
        ep_chat_store ep_consolidator ep_job_runner ep_mail_route ep_plugin ep_provider ep_tool ep_turn_interceptor
        estimate_tokens file_stem file_version hookimpl is_loopback job_queue leaves merge_tables printable read_cache
        read_text requests_in run_in_thread select split_frontmatter state_in store_errors total_usage value_at
        write_atomically write_cache
    """,
    "bos.config": """
        NoWorkspaceError Workspace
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
        config_option connect_to_gateway current_workspace json_option limit_option print_json
        print_table print_text print_warnings reserved_stdout run_in_app shortened terminal_approver
    """,
    "bos.testing": """
        ChannelContract ChatStoreContract IsolatedApp JobQueueContract JobRunnerContract MailRouteContract
        ProviderContract ScriptExhausted ScriptedProvider call_tool calls
    """,
}


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names_are_these_and_each_is_described(package):
    names = importlib.import_module(package).__all__
    assert sorted(names) == PUBLIC[package].split()
    page = (Path(__file__).parents[1] / "docs/reference/api.md").read_text()
    rows = page.partition(f"## `{package}`")[2].partition("\n## ")[0].splitlines()
    assert len([row for row in rows if row.startswith("| `") and not row.endswith("|  |")]) == len(names)
