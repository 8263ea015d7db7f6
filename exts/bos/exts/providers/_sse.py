"""Server-sent events, read from bytes that may be cut anywhere."""

_BOM = b"\xef\xbb\xbf"


class EventReader:
    """Gives the data of each event. Names are ignored: every model API repeats them inside the data."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []  # joined only when the line ends, so that a long line costs linear time
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()  # unlike str.splitlines, this leaves U+2028 and its kin alone
        unfinished = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else None
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if unfinished:
            self._partial.append(unfinished)

        events = []
        for line in lines:
            if line.startswith(b"data: "):  # nearly every line
                self._data.append(line[6:])
            elif line:
                field, _, value = line.partition(b":")
                if field.removeprefix(_BOM) == b"data":
                    self._data.append(value.removeprefix(b" "))
            elif self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events

    def end(self) -> list[bytes]:
        """The last event, if the server left out the blank line after it."""
        return self.feed(b"\r\r")
