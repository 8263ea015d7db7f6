"""`[options.tui]`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias

from typing_extensions import TypedDict

from bos.core import About, Finding, Services, did_you_mean, hookimpl

SECTION = "options.tui"
Mode: TypeAlias = Literal["steer", "queue", "interrupt"]


DEFAULTS: "Options" = {"theme": "textual-dark", "show_reasoning": True, "send_mode": "steer"}


class Options(TypedDict, total=False):
    theme: Annotated[str, About("One of Textual's themes.", default=DEFAULTS["theme"])]
    default_actor: Annotated[str, About("The actor to talk to. By default, the main one.")]
    show_reasoning: Annotated[bool, About("Whether the model's reasoning shows.", default=DEFAULTS["show_reasoning"])]
    send_mode: Annotated[Mode, About("What a message does that is sent during a turn.", default=DEFAULTS["send_mode"])]


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {SECTION: Options}


@hookimpl
def bos_doctor_checks(services: Services) -> Iterator[Finding]:
    if theme := services.sections.get(SECTION, {}).get("theme"):
        from textual.theme import BUILTIN_THEMES

        if theme not in BUILTIN_THEMES:
            problem = services.registry.sources.problem(f"{SECTION}.theme", unknown_theme(theme, BUILTIN_THEMES))
            yield Finding(str(problem))


def unknown_theme(theme: str, known: Iterable[str]) -> str:
    return f"There is no theme {theme!r}.{did_you_mean(theme, known)}"
