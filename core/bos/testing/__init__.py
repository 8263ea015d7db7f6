"""What authors of extensions test with.

pytest imports this package on every run, for its plugin, so each name is imported only when it is asked for.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bos.testing.app import IsolatedApp, call_tool
    from bos.testing.contracts.channel import ChannelContract
    from bos.testing.contracts.chat_store import ChatStoreContract
    from bos.testing.contracts.job_queue import JobQueueContract
    from bos.testing.contracts.job_runner import JobRunnerContract
    from bos.testing.contracts.mail_route import MailRouteContract
    from bos.testing.contracts.provider import ProviderContract
    from bos.testing.script import ScriptedProvider, ScriptExhausted, calls
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


_MODULES = {
    "ChannelContract": "contracts.channel",
    "ChatStoreContract": "contracts.chat_store",
    "IsolatedApp": "app",
    "JobQueueContract": "contracts.job_queue",
    "JobRunnerContract": "contracts.job_runner",
    "MailRouteContract": "contracts.mail_route",
    "ProviderContract": "contracts.provider",
    "ScriptExhausted": "script",
    "ScriptedProvider": "script",
    "call_tool": "app",
    "calls": "script",
}

__all__ = [
    "ChannelContract",
    "ChatStoreContract",
    "IsolatedApp",
    "JobQueueContract",
    "JobRunnerContract",
    "MailRouteContract",
    "ProviderContract",
    "ScriptExhausted",
    "ScriptedProvider",
    "call_tool",
    "calls",
]
