"""The timeline as a turn's note."""

from bos.core import TurnContext
from bos.exts.flow.options import Options
from bos.exts.flow.status import FLOW_EVENTS
from bos.exts.flow.timeline import Entry, indented, recent_activity, render


async def timeline_note(turn: TurnContext, options: Options) -> str | None:
    entries = recent_activity(turn.earlier_records, options, turn.services.secrets)
    clipboard, copied = "off", ""
    if options.include_clipboard and options.clipboard_max_chars:
        from bos.exts.flow.clipboard import read_clipboard

        clipboard, copied = await read_clipboard(turn, options.clipboard_max_chars)
    if copied:
        entries.append(Entry("clipboard", indented(copied)))
    FLOW_EVENTS.add(
        "injected" if entries else "empty",
        turn,
        timeline_format=options.timeline_format,
        file_events=sum(entry.kind == "file" for entry in entries),
        terminal_chars=sum(len(entry.text) for entry in entries if entry.kind == "terminal"),
        clipboard=clipboard,
        clipboard_chars=len(copied),
    )
    return render(entries, options) if entries else None
