"""Rules a JSON file out of a search by its bytes, which is far quicker than parsing it."""

import functools
import os
import re

from bos import posix

_MAX_BYTES = 8 * 2**20
# Other spellings of a character in a word: its escape, or one of four letters that match i, k or s in another case.
_DISGUISES = re.compile(rb"\\u(?:00[3-7]|013[01]|017f|212a)")
_LOOKALIKES = [each.encode() for each in "\u0130\u0131\u017f\u212a"]


def may_contain(path: str, text: str) -> bool:
    """False only if no string in the file holds `text`, in any letter case."""
    if not (word := _longest_word(text)):
        return True
    try:
        descriptor = os.open(path, os.O_RDONLY | posix.NO_WAIT)
        try:
            if (size := os.fstat(descriptor).st_size) > _MAX_BYTES:
                return True
            data = os.read(descriptor, size).lower()
        finally:
            os.close(descriptor)
    except OSError:  # the real read reports it
        return True
    has_lookalike = not data.isascii() and any(each in data for each in _LOOKALIKES)
    return word in data or has_lookalike or bool(_DISGUISES.search(data))


@functools.lru_cache(1)
def _longest_word(text: str) -> bytes:
    """Of ASCII letters and digits, which JSON leaves as they are."""
    words: list[str] = re.findall("[A-Za-z0-9]+", text)
    return max(words, key=len, default="").lower().encode()
