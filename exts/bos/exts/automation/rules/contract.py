"""What an action of a rule is given."""

from typing import TYPE_CHECKING, Any, NamedTuple

from bos.core import ExtensionPoint

if TYPE_CHECKING:
    from bos.gateway import Runtime
else:
    Runtime = Any  # an action's hints are read when its settings are checked, which must not import the gateway

CHAIN = "rule_chain"
"""The key, in an event and in a turn's metadata, of the names of the rules that led to it."""


class Firing(NamedTuple):
    """A rule that has matched an event."""

    id: str
    """The same if the action runs again, as it does after a crash."""
    rule: str
    event: dict[str, Any]
    runtime: Runtime

    @property
    def metadata(self) -> dict[str, Any]:
        """Give this to any turn that the action starts, or the rule could feed itself."""
        return {CHAIN: [*self.event[CHAIN], self.rule]}


pep_rule_action = ExtensionPoint(
    "pep_rule_action",
    "What a rule can do. Each takes `firing`, and the keys of the rule's `action` table.",
    supplied=["firing"],
)
