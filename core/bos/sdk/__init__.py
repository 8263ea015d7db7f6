"""Run agents from your own code."""

from importlib import import_module
from typing import TYPE_CHECKING

from bos.config import Workspace
from bos.core import Agent, AgentResult, TurnEvent
from bos.sdk.app import BosApp
from bos.sdk.chat_lookup import check_chat_id, find_chats, new_chat_id, require_chat

if TYPE_CHECKING:
    from bos.sdk.between_turns import adding_turn, change_state, charge_chat
    from bos.sdk.chats import list_chats, show_chat
    from bos.sdk.setting_changes import Proposal, SettingChange, change_setting, propose_settings
    from bos.sdk.settings import Settings
else:

    def __getattr__(name):
        """What a turn does not need is imported on first use."""
        for module in ("between_turns", "chats", "setting_changes") if name in __all__ else ():
            if name in (names := vars(import_module(f"{__name__}.{module}"))):
                return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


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
    "check_chat_id",
    "find_chats",
    "list_chats",
    "new_chat_id",
    "propose_settings",
    "require_chat",
    "show_chat",
]
