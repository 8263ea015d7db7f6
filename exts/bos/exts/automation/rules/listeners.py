"""The configured rules and outcome hooks: which events each wants, and what is wrong with it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bos.core import ConfigError, Services, did_you_mean, leaves, select
from bos.exts.automation.rules.contract import CHAIN, pep_rule_action
from bos.exts.automation.rules.events import FIELDS, OF_EVERY_EVENT, PLACEHOLDER, STATUSES, TABLES, Event, field_of
from bos.exts.automation.rules.plugin import HOOKS, INGRESS, RULES
from bos.exts.automation.rules.settings import IDLE_SECONDS, MAX_DEPTH, PERCENT
from bos.exts.automation.runs import check_run

_ONLY_FOR = {"idle_seconds": "chat_idle", "percent": "token_pressure"}


class Listener(NamedTuple):
    section: str
    place: int | str
    name: str
    event: str
    table: Mapping[str, Any]

    @property
    def key(self) -> str:
        return f"{RULES}[{self.place}]" if self.section == RULES else f"{HOOKS}.{self.place}"

    @property
    def idle_seconds(self) -> float:
        return float(self.table.get("idle_seconds", IDLE_SECONDS))

    @property
    def patterns(self) -> dict[str, list[Any]]:
        found = {".".join(path): value for path, value in leaves(self.table.get("match", {}))}
        return {field: value if isinstance(value, list) else [value] for field, value in found.items()}

    def wants(self, event: Event) -> bool:
        if event["event"] != self.event:
            return False
        chain = event[CHAIN]
        if self.section == RULES and (self.name in chain or len(chain) >= self.table.get("max_depth", MAX_DEPTH)):
            return False
        if self.event == "chat_idle" and event["idle_seconds"] != self.idle_seconds:
            return False
        if self.event == "token_pressure" and event["percent"] < self.table.get("percent", PERCENT):
            return False
        values = ((field_of(event, field), patterns) for field, patterns in self.patterns.items())
        return all(value and select([value], patterns) for value, patterns in values)

    def action(self, services: Services) -> tuple[str, dict[str, Any]]:
        """A rule's type of action, and its checked settings."""
        registry, settings = services.registry, dict(self.table["action"])
        kind = settings.pop("type", None)
        if not isinstance(kind, str) or kind not in registry.extensions(pep_rule_action.name):
            why = registry.why_missing(pep_rule_action.name, kind) if isinstance(kind, str) else "is required. Add it."
            raise ConfigError(registry.sources.problem(f"{self.key}.action.type", why))
        location = (*RULES.split("."), self.place, "action")
        return kind, registry.settings(registry.get(pep_rule_action.name, kind), settings, location)


def read_listeners(services: Services) -> tuple[list[Listener], list[str]]:
    """Those that can work, and what is wrong with the others."""
    rules = [Listener(RULES, at, r["name"], r["event"], r) for at, r in enumerate(services.sections.get(RULES, ()))]
    hooks = [Listener(HOOKS, name, name, name, table) for name, table in services.sections.get(HOOKS, {}).items()]
    sound, problems = [], []
    for listener in (*rules, *hooks):
        mistakes = [*_trigger_mistakes(services, listener)]
        found = []
        if listener.section == RULES:
            if any(each.name == listener.name for each in rules[: int(listener.place)]):
                mistakes.append(("name", "is used twice. Give each rule its own."))
            try:
                mistakes += _action_mistakes(services, listener)
            except ConfigError as error:
                found = error.problems
        found += [services.registry.sources.problem(f"{listener.key}.{key}".rstrip("."), why) for key, why in mistakes]
        label = f"Rule {listener.name!r}" if listener.section == RULES else f"The {listener.name} hook"
        problems += [f"{label} is off: {problem}" for problem in found]
        if not found:
            sound.append(listener)
    return sound, problems


def _trigger_mistakes(services: Services, listener: Listener) -> Iterator[tuple[str, str]]:
    event = listener.event
    for key, owner in _ONLY_FOR.items():
        if key in listener.table and event != owner:
            yield key, f"applies only to {owner}. Remove it."
    if event == "health_signal" and not services.sections.get(INGRESS, {}).get("enabled"):
        yield "", f"no signal can arrive. Set enabled = true in [{INGRESS}]."
    for field, patterns in listener.patterns.items():
        name, _, inner = field.partition(".")
        if name not in FIELDS[event]:
            yield f"match.{field}", f"{event} has no such field.{did_you_mean(name, FIELDS[event])}"
        elif bool(inner) != (name in TABLES):
            yield f"match.{field}", f"is not a field. Write {name}{'' if inner else '.<name>'}."
        elif not (patterns and all(isinstance(each, str) for each in patterns)):
            yield f"match.{field}", "should be a string, or a list of them."
        elif name == "status":
            for each in (each for each in patterns if not select(STATUSES[event], [each])):
                yield "match.status", f"is never {each!r}.{did_you_mean(each, STATUSES[event])}"


def _action_mistakes(services: Services, rule: Listener) -> Iterator[tuple[str, str]]:
    kind, given = rule.action(services)
    extension = services.registry.get(pep_rule_action.name, kind)
    _, signature, configured = services.registry.bind(extension)
    settings = {**configured, **given}
    for name, parameter in signature.parameters.items():
        if parameter.required and name != "firing" and name not in settings:
            yield f"action.{name}", f"is required by {kind}. Add it."
    if "chat_id" not in FIELDS[rule.event] and (extension.metadata.get("needs_chat") or settings.get("same_chat")):
        yield "action", f"needs a chat, and {rule.event} has none. Choose another event or action."
    if key := extension.metadata.get("template"):
        fields = (*FIELDS[rule.event], *OF_EVERY_EVENT)
        for name in (each.partition(".")[0] for each in PLACEHOLDER.findall(settings.get(key) or "")):
            if name not in fields:
                yield f"action.{key}", f"{rule.event} has no field {name!r}.{did_you_mean(name, fields)}"
    destination = {
        key: settings.get(key) for key in ("actor", "channel", "channel_chat") if key in signature.parameters
    }
    try:
        check_run(services, settings.get("prompt", "none"), **destination)
    except ConfigError as error:
        yield "action", str(error)
