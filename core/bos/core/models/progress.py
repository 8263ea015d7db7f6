"""Passes a reply on as it streams, so that a retry shows nothing twice."""

from collections.abc import Callable

from bos.core.events import EventType
from bos.core.text import clean_text

Report = Callable[[EventType, str], object]


class StreamedText:
    """Text of one kind. A retry that repeats what was shown stays silent until it gets further."""

    def __init__(self, kind: EventType, report: Report) -> None:
        self._kind = kind
        self._report = report
        self._pieces: list[str] = []
        self._ahead = ""  # shown by an earlier attempt, and not yet reached by this one
        self._half_pair = ""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, piece: str) -> None:
        if self._half_pair or not piece.isascii():
            piece, self._half_pair = self._half_pair + piece, ""
            if "\ud800" <= piece[-1:] <= "\udbff":  # its other half may be in the next piece
                piece, self._half_pair = piece[:-1], piece[-1]
            piece = clean_text(piece)
        self._pieces.append(piece)
        if self._ahead:
            if self._ahead.startswith(piece) or piece.startswith(self._ahead):
                piece, self._ahead = piece[len(self._ahead) :], self._ahead[len(piece) :]
            else:
                piece = self._start_over()
        if piece:
            self._report(self._kind, piece)

    def retry(self) -> None:
        self._ahead, self._pieces, self._half_pair = self.text + self._ahead, [], ""

    def finish(self, whole: str) -> None:
        """Make what was shown equal to the reply, which a provider need not have streamed."""
        if whole == self.text and not self._ahead:
            return
        self.retry()
        self.add(whole)
        if self._ahead and (text := self._start_over()):
            self._report(self._kind, text)

    def _start_over(self) -> str:
        self._ahead = ""
        if self._kind == "text":
            self._report("discard", "")
        return self.text
