"""The long-lived agents that messages are addressed to."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from bos.config.runtime import ACTOR_DEFAULTS, MENTION_PREFIX
from bos.core import Agent, BosError, ExtensionError, did_you_mean
from bos.gateway.messages import Refusal
from bos.sdk import BosApp

logger = logging.getLogger(__name__)


class Actor:
    def __init__(self, name: str, table: Mapping[str, Any], app: BosApp) -> None:
        self.name = name
        self.display_name: str = table.get("display_name", name)
        self.restarts = 0
        self.error: str | None = None
        self.stopped = False
        table = {**ACTOR_DEFAULTS, **table}
        self._restarts_allowed: int = table["max_restarts"] if table["restart_on_error"] else 0
        self._crashes_in_a_row = 0
        self._app = app
        self.agent: Agent = app.actor_agent(name)

    def require_running(self) -> None:
        if self.stopped:
            raise Refusal(503, f"Actor {self.name!r} has stopped: {self.error} Fix it, and run: boscli gateway restart")

    def turn_ended(self, agent: Agent, error: BaseException | None, message: str = "") -> None:
        """A crash is a fault in an extension. A model's failure, a guard's refusal or a bad request is none."""
        if error is None:
            self._crashes_in_a_row = 0
        # Turns that ran on one agent share its crash, or a busy actor would use up its restarts at once.
        elif agent is self.agent and (isinstance(error, ExtensionError) or not isinstance(error, BosError)):
            self.error = message
            self._crashes_in_a_row += 1
            self.stopped = self._crashes_in_a_row > self._restarts_allowed
            logger.error("Actor %r crashed, and %s: %s", self.name, "stops" if self.stopped else "restarts", message)
            if not self.stopped:
                self.restarts += 1
                self.agent = self._app.actor_agent(self.name)

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "display_name": self.display_name,
            "agent": self.agent.name,
            "state": "stopped" if self.stopped else "running",
            "restarts": self.restarts,
            "error": self.error,
        }


class Actors(dict[str, Actor]):
    def __init__(self, app: BosApp) -> None:
        runtime = app.config.get("runtime", {})
        tables = runtime.get("actors") or {app.main_actor: {}}
        super().__init__({name: Actor(name, table, app) for name, table in tables.items()})
        self.main = app.main_actor
        self.mention_prefix: str = runtime.get("actor_resolver", {}).get("mention_prefix", MENTION_PREFIX)
        self._mention = re.compile(rf"\s*{re.escape(self.mention_prefix)}([\w-]+)(?:[:,]?(?:\s+|$))")

    def named(self, name: str) -> Actor:
        if name not in self:
            raise Refusal(404, f"There is no actor {name!r}.{did_you_mean(name, self)}")
        return self[name]

    def addressed(self, text: str, default: str | None) -> tuple[Actor, str]:
        """The actor that the text starts by mentioning, and the rest. Any other `@word` is just text."""
        if mention := self._mention.match(text):
            meant = [name for name in self if name == mention[1]] or [
                n for n in self if n.lower() == mention[1].lower()
            ]
            if meant:
                return self[meant[0]], text[mention.end() :] or text
        return self.named(default or self.main), text
