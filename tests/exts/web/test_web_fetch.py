"""Every URL here leads to a server that the test started."""

import gzip
import socket
from pathlib import Path

import pytest

from bos.core import ToolError
from bos.exts.web import addresses
from bos.testing import call_tool


def fetch(url, env=None, **settings):
    return call_tool("WebFetch", {"url": url}, extensions=["bos.exts.web.fetch"], settings=settings, env=env or {})


def read(url, **settings):
    return fetch(url, allow_private=True, **settings)


def test_html_becomes_markdown(site):
    page = """<title>Tea</title><style>p {}</style><script>hidden()</script>Intro<h1>Brew</h1>
    <p>Use <a href="../pots?a=1">a_pot</a>, <a href="javascript:x()">now</a><a href="http://[">.</a>
    <img alt="cup" src="data:image/png;base64,AAAA"></p><pre>x  = 1</pre>"""
    site.serve(page, path="/a/b/c")
    assert read(site.redirect("/a/b/c")) == (
        f"Redirected to {site.url}/a/b/c\n\nTea\n\nIntro\n\n# Brew\n\nUse [a_pot]({site.url}/a/pots?a=1), now. "
        "![cup](<>)\n\n```\nx  = 1\n```"
    )


def test_links_follow_the_base_element(site):
    assert read(site.serve('<base href="/docs/"><a href="x">X</a>')) == f"[X]({site.url}/docs/x)"


@pytest.mark.parametrize(
    ("content", "kind", "text"),
    [
        ('{"a": "<b>é</b>"}\n', "application/json", '{"a": "<b>é</b>"}\n'),
        ("é", None, "é"),
        ("чай".encode("koi8-r"), "text/plain; charset=KOI8-R", "чай"),
        ("tea".encode("utf-16"), "text/plain", "tea"),
        ("tea".encode("utf-16"), "text/plain; charset=utf-8", "tea"),
        ("Größe".encode() + b"\xff", "text/plain; charset=utf-8", "Größe\ufffd"),
        (b"\x93tea\x94", "text/plain; charset=iso-8859-1", "\u201ctea\u201d"),
        ("é", "text/plain; charset=nonsense", "é"),
        ('<meta charset="shift_jis">お茶'.encode("shift_jis"), "text/html", "お茶"),
        ("<div>" * 3000 + "deep", "text/html", "deep"),
        ("", "text/html", "The page has no text. It may need JavaScript."),
    ],
    ids=["json", "untyped", "header", "bom", "bom first", "bad byte", "latin", "unknown", "meta", "nested", "empty"],
)
def test_text_is_read(site, content, kind, text):
    assert read(site.serve(content, kind)) == text


@pytest.mark.parametrize(("content", "kind"), [(b"%PDF-1.7", "application/pdf"), (b"PK\3\4\0\0", "text/plain")])
def test_binary_content_is_refused(site, content, kind):
    with pytest.raises(ToolError, match="is not text"):
        read(site.serve(content, kind))


def test_a_module_in_the_current_folder_is_not_imported(site):
    Path("turbohtml.py").write_text("raise SystemExit(1)")
    assert read(site.serve("<b>Hi</b>")) == "**Hi**"


def test_a_url_may_hold_spaces_and_accents(site):
    site.serve("found", path="/a%20b/%C3%A9")
    assert read(f" {site.url}/a b/é#part") == "found"


def test_the_size_limit_counts_decompressed_bytes(site):
    url = site.serve(gzip.compress(b"a" * 100_000), headers={"Content-Encoding": "gzip"})
    with pytest.raises(ToolError, match="limit of 10,000 bytes"):
        read(url, max_bytes=10_000)


def test_failures_are_explained(site):
    site.pages["/silent"] = None
    with pytest.raises(ToolError, match=r"within 0\.2 s"):
        read(f"{site.url}/silent", timeout=0.2)
    with pytest.raises(ToolError, match="HTTP 404"):
        read(f"{site.url}/missing")
    with pytest.raises(ToolError, match="more than 2 times"):
        read(site.redirect("/"), max_redirects=2)
    with pytest.raises(ToolError, match=r"request to 127\.0\.0\.1 failed"):
        read(f"https://{site.host}/")


def test_the_time_limit_covers_conversion(site):
    with pytest.raises(ToolError, match=r"within 0\.3 s"):
        read(site.serve("<a href=a>" * 500_000), timeout=0.3)


def test_only_http_is_fetched(site, tmp_path):
    (tmp_path / "mine").write_text("private")
    file = (tmp_path / "mine").as_uri()
    for url in file, f"gopher://{site.host}/", site.host, "", f"{site.url}/\0", site.redirect(file):
        with pytest.raises(ToolError, match="not a valid URL"):
            read(url)


@pytest.mark.parametrize("secret", ["s3cr3t-Value-91", "s3cr3t%2DValue%2d91"])
def test_a_url_with_a_secret_is_not_sent(site, secret):
    with pytest.raises(ToolError, match="holds a secret"):
        fetch(f"{site.url}/?k={secret}", {"ACME_API_KEY": "s3cr3t-Value-91"}, allow_private=True)
    assert not site.connections


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:127.0.0.1]", "a@%31%32%37.0.0.1"]
)
@pytest.mark.parametrize("proxied", [False, True])
def test_loopback_is_refused_however_it_is_spelt(site, new_site, host, proxied):
    proxy = new_site()
    with pytest.raises(ToolError, match=r"not a public address.*allow_private"):
        fetch(f"http://{host}:{site.port}/", {"http_proxy": proxy.url} if proxied else {})
    assert not site.connections
    assert not proxy.connections


def test_ipv6_loopback_is_refused_until_allowed(new_site):
    site = new_site("::1")
    with pytest.raises(ToolError, match="not a public address"):
        fetch(site.serve("six"))
    assert not site.connections
    assert fetch(site.url, allow_private=["[::1]"]) == "six"


def test_a_redirect_from_an_allowed_host_is_checked(site, new_site):
    other = new_site()
    url = site.redirect(other.serve("inside"))
    with pytest.raises(ToolError, match=f"not a public address.*{other.host}"):
        fetch(url, allow_private=[site.host])
    assert (site.connections, other.connections) == (1, 0)
    assert fetch(url, allow_private=["127.0.0.1"]).endswith("inside")


@pytest.fixture
def public_site(new_site, monkeypatch):
    """A server that counts as public, and a DNS that gives its `addresses` for any name."""
    site = new_site("127.0.0.2")
    site.addresses = ["127.0.0.2"]
    site.serve("outside")
    monkeypatch.setattr(addresses, "is_public", "127.0.0.2".__eq__)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(2, 1, 6, "", (each, 0)) for each in site.addresses])
    return site


def test_the_connection_keeps_to_the_address_that_was_checked(public_site):
    # Left to itself, libcurl takes this name for 127.0.0.1. The same port there is held, so that it is ours too.
    with socket.socket() as held:
        held.bind(("127.0.0.1", public_site.port))
        assert fetch(f"http://site.localhost:{public_site.port}/") == "outside"


def test_a_name_with_one_private_address_is_refused(public_site):
    public_site.addresses.append("127.0.0.1")
    with pytest.raises(ToolError, match="not a public address"):
        fetch(f"http://site.localhost:{public_site.port}/")
    assert not public_site.connections


def test_a_proxy_is_given_the_address_that_was_checked(public_site, site):
    site.serve("tunnelled")
    assert fetch(f"http://bücher.test:{public_site.port}/", {"http_proxy": site.url, "no_proxy": ""}) == "tunnelled"
    assert site.tunnels == [public_site.host]
    assert site.requests[0].headers["Host"] == f"xn--bcher-kva.test:{public_site.port}"


NOT_PUBLIC = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.0.0.192 192.168.0.1 198.18.0.1
224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1
64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: fc00::1 fe80::1%1 fec0::1 ff0e::1"""
PUBLIC = "8.8.8.8 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8"


def test_addresses_are_classified():
    assert list(filter(addresses.is_public, f"{NOT_PUBLIC} {PUBLIC}".split())) == PUBLIC.split()


def test_a_table_needs_no_end_tags(site):
    site.serve("<table><tr><th>a<th>b<tr><td>1<td>2</table>", path="/t")
    assert read(f"{site.url}/t") == "| a | b |\n| --- | --- |\n| 1 | 2 |"


def test_a_table_with_merged_cells_stays_bare_html(site):
    url = site.serve('<table class="wide"><tr><td colspan="2" style="color: red">a<tr><td>1<td>2</table>')
    assert read(url) == '<table><tbody><tr><td colspan="2">a</td></tr><tr><td>1</td><td>2</td></tr></tbody></table>'
