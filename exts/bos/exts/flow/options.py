"""`[options.flow_awareness]`."""

from typing import Any, Literal, NamedTuple

from bos.core import About, Services

SECTION = "options.flow_awareness"


class Options(NamedTuple):
    enabled: bool = False
    max_file_events: int = 20
    terminal_summary_max_chars: int = 2000
    include_clipboard: bool = False
    clipboard_max_chars: int = 500
    timeline_format: Literal["separate", "unified"] = "separate"


def options_of(services: Services) -> Options:
    return Options(**services.sections.get(SECTION, {}))


def section_type() -> Any:
    from typing import Annotated

    from pydantic import Field
    from typing_extensions import TypedDict

    def key(name: str, description: str) -> About:
        return About(description, default=Options._field_defaults[name])

    class FlowAwareness(TypedDict, total=False):
        enabled: Annotated[bool, key("enabled", "Open each turn with the chat's recent file and terminal activity.")]
        max_file_events: Annotated[int, Field(ge=0, le=100), key("max_file_events", "Most reads and changes to list.")]
        terminal_summary_max_chars: Annotated[
            int,
            Field(ge=0, le=10_000),
            key("terminal_summary_max_chars", "Most characters of commands and their output."),
        ]
        include_clipboard: Annotated[
            bool, key("include_clipboard", "Add the clipboard's text, in turns from `boscli ask` and `boscli tui`.")
        ]
        clipboard_max_chars: Annotated[
            int, Field(ge=0, le=5000), key("clipboard_max_chars", "Most characters of the clipboard.")
        ]
        timeline_format: Annotated[
            Literal["separate", "unified"], key("timeline_format", "A section for each kind, or one labelled stream.")
        ]

    return FlowAwareness
