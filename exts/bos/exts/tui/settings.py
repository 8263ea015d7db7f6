"""`/settings`: a few options, and saving them in the config file."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_args

from bos.core import value_at
from bos.exts.tui.options import SECTION, Mode, Options

if TYPE_CHECKING:
    from bos.exts.tui.app import ChatApp


class Setting(NamedTuple):
    label: str
    key: str
    kind: type = str
    choices: "Callable[[ChatApp], Iterable[str]] | None" = None

    @property
    def is_own(self) -> bool:
        """The others are read by the gateway."""
        return self.key.startswith(SECTION)

    @property
    def applies(self) -> str:
        return "at once" if self.is_own else "after `boscli gateway restart`"


THEME = Setting("Theme", f"{SECTION}.theme", choices=lambda app: sorted(app.available_themes))
_MODEL = Setting("Default model", "agent.defaults.model")
_SETTINGS = [
    THEME,
    Setting("Default actor", f"{SECTION}.default_actor", choices=lambda app: app.actors),
    Setting("Show reasoning", f"{SECTION}.show_reasoning", bool),
    Setting("Mid-turn messages", f"{SECTION}.send_mode", choices=lambda app: get_args(Mode)),
    _MODEL,
    Setting("Allowed tools", "permissions.allowed_tools", list),
    Setting("Skip all approvals", "permissions.skip_requests", bool),
]


async def pick_and_edit(app: "ChatApp") -> None:
    rows = {each.key: f"{each.label:<19}{_shown(app, each)[:22] or '-':<23}{each.applies}" for each in _SETTINGS}
    key = await app.choose("Settings, and when each applies", rows)
    for setting in _SETTINGS:
        if setting.key == key:
            await edit(app, setting)


async def edit(app: "ChatApp", setting: Setting) -> None:
    workspace = app.bos.workspace
    names = setting.key.split(".")
    file = workspace.file_to_edit(names, for_user=setting.is_own and workspace.is_preset)
    if (value := await _new_value(app, setting)) is None:
        return
    if setting is _MODEL:  # a gateway with an unknown provider would not start again
        app.bos.services.llm.resolve_model(value)
    workspace.save_value(file, names, value)
    if setting.is_own:
        app.use_options(cast(Options, {setting.key.rpartition(".")[2]: value}))
    app.say(f"{setting.label}: {_shown(app, setting) or 'none'}. This applies {setting.applies}. Saved in {file}.")


async def _new_value(app: "ChatApp", setting: Setting) -> Any:
    if setting.kind is bool:
        answer = await app.choose(setting.label, {"no": "no", "yes": "yes"})
        return None if answer is None else answer == "yes"
    if setting.choices:
        return await app.choose(setting.label, {each: each for each in setting.choices(app)})
    if setting.kind is list:
        answer = await app.ask(f"{setting.label}, separated by commas", _shown(app, setting))
        return None if answer is None else answer.replace(",", " ").split()
    return (await app.ask(setting.label, _shown(app, setting)) or "").strip() or None


def _shown(app: "ChatApp", setting: Setting) -> str:
    config = {"options": {"tui": app.options}} if setting.is_own else app.bos.workspace.config
    value = value_at(config, setting.key.split("."))
    if setting.kind is bool:
        return "yes" if value else "no"
    return ", ".join(value or ()) if setting.kind is list else str(value or "")
