"""Turns a command's bytes into redacted text, cut only where no secret is split."""

import codecs
import re

from bos.core import Secrets, Services

_OPEN_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*\Z")


class Redactor:
    def __init__(self, services: Services) -> None:
        self._redact = services.secrets.redact
        values = (services.env.get(name, "").strip() for name in services.secrets.variables)
        self._multiline = [value for value in values if "\n" in value]
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes, *, final: bool = False) -> str:
        """What can be shown now: whole lines, or a piece of a very long one."""
        # With a NUL in it, ReadFile would take the saved output for a binary file.
        self._held += self._decoder.decode(data, final).replace("\0", "\ufffd")
        cut = len(self._held) if final else self._after_whole_lines()
        if len(self._held) - cut > 4 * Secrets.MAX_LENGTH:
            cut = self._inside_long_line()
        ready, self._held = self._held[:cut], self._held[cut:]
        return self._redact(ready)

    def _after_whole_lines(self) -> int:
        """The end of the last whole line, or the start of a secret whose other lines may be yet to come."""
        cut = max(self._held.rfind("\n"), self._held.rfind("\r")) + 1
        if key := _OPEN_KEY.search(self._held, max(cut - Secrets.MAX_LENGTH, 0), cut):
            cut = key.start()
        for value in self._multiline:
            ends = [match.end() for match in re.finditer("[\r\n]", value)]
            cut -= max((end for end in ends if self._held.endswith(value[:end], 0, cut)), default=0)
        return cut

    def _inside_long_line(self) -> int:
        """A place far from the end, where the two sides are redacted just as the whole is."""
        text, whole = self._held, self._redact(self._held)
        for cut in range(len(text) - Secrets.MAX_LENGTH, 0, -1009):
            if self._redact(text[:cut]) + self._redact(text[cut:]) == whole:
                return cut
        return len(text)
