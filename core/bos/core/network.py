"""How an app reaches the network."""

import ipaddress
from collections.abc import Mapping
from typing import Any

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def curl_options(env: Mapping[str, str], scheme: str, host: str) -> dict[int, Any]:
    """pycurl's options for one origin, with the proxy and the CA file of `env` rather than the process's."""
    import pycurl

    def first_set(*variables: str) -> str:
        return next(filter(None, map(env.get, variables)), "")

    proxy = first_set(f"{scheme}_proxy", f"{scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    options: dict[int, Any] = {
        pycurl.USERAGENT: "bos",
        pycurl.ACCEPT_ENCODING: "",  # any that libcurl can decode
        pycurl.CONNECTTIMEOUT: 20,
        pycurl.NOSIGNAL: 1,  # Python ignores SIGPIPE already, and libcurl would do so again around each call
        pycurl.TCP_KEEPALIVE: 1,
        pycurl.PROXY: "" if is_loopback(host) else proxy,
        pycurl.NOPROXY: first_set("no_proxy", "NO_PROXY"),
    }
    if authorities := first_set(*_CA_VARIABLES):
        options |= {pycurl.CAINFO: authorities, pycurl.PROXY_CAINFO: authorities}
    return options


def is_loopback(host: str) -> bool:
    """Whether a host is this machine, without a lookup."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
