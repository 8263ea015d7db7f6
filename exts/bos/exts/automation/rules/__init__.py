"""Rules and outcome hooks: what BOS does when something happens. An action of your own builds on these names."""

from bos.exts.automation.rules.contract import Firing, pep_rule_action

__all__ = ["Firing", "pep_rule_action"]
