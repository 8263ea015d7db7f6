"""The program that turns a response into text: `[url, content type]` and the body on stdin, and JSON on stdout.

It has a process of its own because a hostile page can make a parser very slow, and a thread cannot be stopped.
"""

import contextlib
import json
import sys
from email.message import Message
from urllib.parse import urljoin, urlsplit

from turbohtml import Markdown, parse
from turbohtml.detect import detect

from bos import posix

_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_CONTENT_ATTRIBUTES = {"alt", "colspan", "href", "rowspan", "src", "start", "title"}
_STYLE = Markdown(
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    tables=Markdown.Tables(cell_blocks="text"),
)


def text_of(content: bytes, content_type: str, url: str) -> str | None:
    """None for binary content."""
    header = Message()
    header["Content-Type"] = content_type
    kind = header.get_content_type()
    if kind.startswith(_BINARY_TYPES) and not kind.endswith("+xml"):
        return None
    if "\0" in (text := _decoded(content, header.get_content_charset(""))):
        return None
    return _markdown(text, url) if kind in _HTML_TYPES else text


def _decoded(content: bytes, charset: str) -> str:
    """In a browser's order: a byte-order mark, the header, and then the content."""
    if not (found := detect(content)).bom:
        with contextlib.suppress(LookupError, ValueError):
            return content.decode(f"whatwg-{charset}", "replace")
    return content.decode(found.codec or "utf-8", "replace").removeprefix("\ufeff")


def _markdown(html: str, url: str) -> str:
    page = parse(html, positions=False)
    page.remove("script, style, template, svg")
    base = page.base_url(url)
    for attribute in "href", "src":
        for element in page.select(f"[{attribute}]"):
            if link := _absolute(base, str(element.attrs.pop(attribute))):
                element.attrs[attribute] = link
    # A table with merged cells stays HTML, where the other attributes would outweigh the text.
    for element in page.select("table, table *"):
        for attribute in set(element.attrs) - _CONTENT_ATTRIBUTES:
            del element.attrs[attribute]
    title = page.select_one("title")
    return f"{title.text.strip() if title else ''}\n\n{page.to_markdown(_STYLE)}".strip()


def _absolute(base: str, link: str) -> str:
    """Empty for a link that cannot be followed, or that is itself a script or a file."""
    try:
        link = urljoin(base, link.strip())
        return "" if urlsplit(link).scheme in ("data", "javascript") else link
    except ValueError:
        return ""


def main() -> None:
    posix.limit_self({"memory": 2**29, "seconds": 120})
    url, content_type = json.loads(sys.stdin.buffer.readline())
    print(json.dumps(text_of(sys.stdin.buffer.read(), content_type, url)))


if __name__ == "__main__":
    main()
