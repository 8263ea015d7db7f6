"""Python values in forms that PostgreSQL takes."""

import hashlib
import json
import os
from typing import Any

from bos.core import StoreError

KEY_BYTES = 512


def as_bytes(name: str) -> bytes:
    """Unlike text, bytes can hold NUL and lone surrogates."""
    return name.encode(errors="surrogatepass")


def as_text(name: bytes) -> str:
    return name.decode(errors="surrogatepass")


def as_key(name: str) -> bytes:
    """Short enough for an index, and with the name's start, so that a search by prefix can use that index."""
    whole = as_bytes(name)
    return whole if len(whole) <= KEY_BYTES else whole[:KEY_BYTES] + hashlib.sha256(whole).digest()


def digest(name: str) -> str:
    """A key of fixed length for any text. PostgreSQL takes no NUL or surrogate, and no long key or channel name."""
    return hashlib.blake2b(as_bytes(name), digest_size=16).hexdigest()


def encoded(value: Any, what: str) -> str:
    """JSON in ASCII, for a text column: jsonb refuses NUL and surrogates, and reorders keys."""
    try:
        return json.dumps(value, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(f"{what} must be plain JSON: {error}.") from None


def new_mark() -> int:
    """Goes with a write, so that a second try can tell whether the first took effect."""
    return int.from_bytes(os.urandom(8), signed=True)
