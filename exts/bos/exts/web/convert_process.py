"""The program that turns a response into text: `[url, content type]` and the body on stdin, and JSON on stdout.

It has a process of its own because a hostile page can make a parser very slow, and a thread cannot be stopped.
"""

import contextlib
import json
import sys
from email.message import Message
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup
from bs4.dammit import EncodingDetector, UnicodeDammit
from markdownify import ATX, MarkdownConverter

from bos import posix

_FRAMES = 3000  # about three for each level of nesting
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_NOT_CONTENT = ["script", "style", "template", "svg"]


def text_of(content: bytes, content_type: str, url: str) -> str | None:
    """None for binary content."""
    header = Message()
    header["Content-Type"] = content_type
    kind, charset = header.get_content_type(), header.get_content_charset("")
    is_wide = charset.startswith(("utf-16", "utf-32")) or EncodingDetector.strip_byte_order_mark(content)[1]
    if (kind.startswith(_BINARY_TYPES) and not kind.endswith("+xml")) or (b"\0" in content and not is_wide):
        return None
    is_html = kind in _HTML_TYPES
    declared = [charset] if charset else []
    text = UnicodeDammit(content, declared, is_html=is_html, user_encodings=["utf-8"]).unicode_markup if content else ""
    with contextlib.suppress(ParserRejectedMarkup):
        return _markdown(text, url) if text and is_html else text
    return text


def _markdown(html: str, url: str) -> str:
    page = BeautifulSoup(html, "lxml", huge_tree=True)
    for tag in page.find_all(_NOT_CONTENT):
        tag.extract()
    if base := page.find("base", href=True):
        url = _absolute(url, str(base["href"])) or url
    for attribute in ("href", "src", "poster"):
        for tag in page.find_all(True, {attribute: True}):
            tag[attribute] = _absolute(url, str(tag[attribute]))
    if page.title:
        page.title.name = "p"  # or it would run into the first words of the page
    converter = MarkdownConverter(heading_style=ATX, escape_asterisks=False, escape_underscores=False)
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:
        return page.get_text("\n", strip=True)


def _absolute(base: str, link: str) -> str:
    """Empty for a link that cannot be followed, or that is itself a script or a file."""
    try:
        link = urljoin(base, link.strip())
    except ValueError:
        return ""
    return "" if link.lower().startswith(("data:", "javascript:")) else link


def main() -> None:
    posix.limit_self({"memory": 2**29, "seconds": 120})
    sys.setrecursionlimit(_FRAMES)
    url, content_type = json.loads(sys.stdin.buffer.readline())
    print(json.dumps(text_of(sys.stdin.buffer.read(), content_type, url)))


if __name__ == "__main__":
    main()
