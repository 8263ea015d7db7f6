"""A chat's recent activity, worked out from its stored records."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from bos.core import ChatRecord, Secrets, printable
from bos.exts.flow.options import Options

_MAX_RECORDS = 2000
_MAX_PATH = 140  # so that the largest timeline fits in one turn note
_MAX_COMMAND = 200
_LEAST_OUTPUT = 40
_NEXT_LINE = "\n  "
_VERBS = {"ReadFile": "read", "WriteFile": "wrote", "EditFile": "edited"}
_SHELL_TOOLS = ("Bash", "BashJob")
_HEADINGS = {"file": "Recent file activity", "terminal": "Recent terminal output", "clipboard": "Clipboard"}


class Entry(NamedTuple):
    kind: Literal["file", "terminal", "clipboard"]
    text: str


def recent_activity(records: Sequence[ChatRecord], options: Options, secrets: Secrets) -> list[Entry]:
    """Oldest first. What was done to a file more than once is listed at its latest."""
    entries: list[Entry] = []
    files, room = options.max_file_events, options.terminal_summary_max_chars
    for tool, arguments, result in _calls_backwards(records):
        if not (files or room):
            break
        if tool in _VERBS and files and not result.startswith("Error: "):
            path = _one_line(secrets.redact(str(_parsed(arguments).get("path", ""))))
            entry = Entry("file", f"{_VERBS[tool]} {_end_of(path, _MAX_PATH)}")
            if path and entry not in entries:
                entries.append(entry)
                files -= 1
        elif tool in _SHELL_TOOLS and room:
            given = _parsed(arguments)
            command = given.get("command") or f"(background job {given.get('id')})"
            # Redacted before they are cut, so that no secret is cut in two.
            text = _transcript(secrets.redact(str(command)), secrets.redact(result), room)
            entries.append(Entry("terminal", text))
            room = left if (left := room - len(text)) >= _LEAST_OUTPUT else 0
    return entries[::-1]


def render(entries: Sequence[Entry], options: Options) -> str:
    if options.timeline_format == "unified":
        lines = [f"[{kind}] {text}" for kind, text in entries]
    else:
        lines = []
        for kind, heading in _HEADINGS.items():
            if texts := [entry.text for entry in entries if entry.kind == kind]:
                lines += [f"{heading}:", *(f"- {text}" for text in texts)]
    return "\n".join(["Dev timeline of this chat, oldest first.", *lines])


def _calls_backwards(records: Sequence[ChatRecord]) -> Iterator[tuple[str, object, str]]:
    """The tool, arguments and result of each answered call. Other programs' records may have any shape."""
    results: dict[str, str] = {}
    for record in islice(reversed(records), _MAX_RECORDS):
        match record["llm_message"]:
            case {"role": "tool", "tool_call_id": str(call_id), "content": str(result)}:
                results[call_id] = result
            case {"role": "assistant", "tool_calls": list(calls)}:
                for call in reversed(calls):
                    match call:
                        case {"id": str(call_id), "function": {"name": str(name), "arguments": arguments}}:
                            if call_id in results:
                                yield name, arguments, results.pop(call_id)


def _parsed(arguments: object) -> dict[str, Any]:
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _transcript(command: str, output: str, room: int) -> str:
    """The end of the output is kept, since errors and the exit code are there."""
    heading = f"$ {_one_line(command)}"[: min(_MAX_COMMAND, room // 2 + 1)] + _NEXT_LINE
    return (heading + _end_of(indented(output), max(room - len(heading), 0)))[:room].rstrip()


def indented(text: str) -> str:
    """So that no line of it can pass for an entry."""
    return printable(text.strip()).replace("\n", _NEXT_LINE)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _end_of(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[len(text) - limit + 1 :]}"[:limit]
