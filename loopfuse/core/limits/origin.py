"""The browser-origin rule: a web page can reach loopback, so it must not get loopback's exemption."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from loopfuse.core.limits.addresses import is_loopback

OPAQUE = "null"
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
# Browsers send hosts in ASCII. This also keeps a key short, and safe to log.
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")


def normalise_origin(origin: str) -> str:
    """`scheme://host[:port]` in lower case with no default port, or "null" if it is no web origin."""
    try:
        parts = urlsplit(origin.strip().lower())
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return OPAQUE
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host):
        return OPAQUE
    if ":" in host:
        host = f"[{host}]"
    return f"{parts.scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}")


def origin_key(client: str, origin: str | None) -> str | None:
    """The key of a page on this machine. None for anyone else, whose key is their address."""
    if origin and origin.strip() and is_loopback(client):
        return f"browser-origin:{normalise_origin(origin)}"
    return None
