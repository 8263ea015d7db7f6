"""Run agents from your own code."""

from bos.config import Workspace
from bos.core import Agent, AgentResult, TurnEvent
from bos.sdk.app import BosApp
from bos.sdk.chats import (
    adding_turn,
    change_state,
    charge_chat,
    find_chats,
    list_chats,
    new_chat_id,
    require_chat,
    show_chat,
)
from bos.sdk.settings import Proposal, SettingChange, Settings, change_setting, propose_settings

__all__ = [
    "Agent",
    "AgentResult",
    "BosApp",
    "Proposal",
    "SettingChange",
    "Settings",
    "TurnEvent",
    "Workspace",
    "adding_turn",
    "change_setting",
    "change_state",
    "charge_chat",
    "find_chats",
    "list_chats",
    "new_chat_id",
    "propose_settings",
    "require_chat",
    "show_chat",
]
