"""Who a request comes from, and the key under which every limiter counts that address."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

UNKNOWN = "unknown"
_REMEMBERED = 4096
_WITH_PORT = re.compile(r"\[([^\]]+)\](?::[0-9]{1,5})?|([0-9.]+):[0-9]{1,5}")
_PLAIN_NAME = re.compile(r"[\w.@+:-]{1,64}", re.ASCII)


class ProxyRefused(Exception):
    """The request cannot be attributed to a client. Answer with `status`, and `wire` as the JSON body."""

    status = 403

    def __init__(self, advice: str) -> None:
        self.message = f"Proxy client attribution is required. {advice}"
        super().__init__(self.message)
        self.wire = {"error": {"type": "proxy_attribution_required", "message": self.message}}


class UntrustedProxy(ProxyRefused):
    def __init__(self, address: str) -> None:
        super().__init__("Forwarding headers are accepted only from gateway.trustedProxies.")
        self.address = address


class _Client(NamedTuple):
    ip: IPv4Address | IPv6Address | None
    address: str
    key: str
    is_loopback: bool


def client_key(address: str | None) -> str:
    """IPv4 as it is, IPv4-mapped IPv6 as IPv4, other IPv6 as its /64, all less a port. Other text is a name."""
    return _parse(address).key


def is_loopback(address: str | None) -> bool:
    return _parse(address).is_loopback


def client_address(
    peer: str | None,
    headers: Mapping[str, str],
    trusted_proxies: Iterable[str] = (),
    *,
    allow_real_ip_fallback: bool = False,
) -> str:
    """The client's whole address in canonical form. A forwarded client is never loopback.

    `headers.items()` must give a repeated header once for each line, as aiohttp's does.
    """
    sender, proxies = _parse(peer), tuple(trusted_proxies)
    forwarded: dict[str, list[str]] = {}
    for name, value in headers.items():
        name = name.lower()
        if name.startswith("x-forwarded-") or name in ("forwarded", "x-real-ip"):
            forwarded.setdefault(name, []).append(value)
    if not forwarded and (sender.is_loopback or not _is_trusted(sender.address, proxies)):
        return sender.address
    if not _is_trusted(sender.address, proxies):
        raise UntrustedProxy(sender.address)

    # Each proxy appends whom it heard from, so whatever is left of the first stranger is that stranger's word.
    chain = ",".join(forwarded.get("x-forwarded-for", ()))
    for entry in reversed(chain.split(",") if chain.strip() else []):
        hop = _parse_hop(entry)
        if not hop.is_loopback and not _is_trusted(hop.address, proxies):
            return hop.address
    if allow_real_ip_fallback and "x-real-ip" in forwarded:
        hop = _parse_hop(",".join(forwarded["x-real-ip"]))
        if not hop.is_loopback:
            return hop.address
    if chain.strip():
        raise ProxyRefused(
            "X-Forwarded-For names only loopback and trusted proxies, which cannot be forwarded clients. "
            "Connect from the gateway's own machine without the proxy, and keep clients' addresses "
            "out of gateway.trustedProxies."
        )
    raise ProxyRefused("The proxy must put the client's address in X-Forwarded-For.")


def _parse_hop(entry: str) -> _Client:
    hop = _parse(entry.strip())
    if hop.ip is None or "/" in entry:
        raise ProxyRefused("A forwarding header holds something that is not an IP address.")
    return hop


@lru_cache(maxsize=_REMEMBERED)
def _parse(text: str | None) -> _Client:
    if not text:
        return _Client(None, UNKNOWN, UNKNOWN, False)
    with_port = _WITH_PORT.fullmatch(text)
    host = with_port[1] or with_port[2] if with_port else text
    try:
        # A zone names one of our own interfaces, not the client. Without "/64", a key is its own key.
        ip = ip_address(host.partition("%")[0].removesuffix("/64"))
    except ValueError:
        return _Client(None, UNKNOWN, _name_key(text), False)
    if isinstance(ip, IPv6Address) and ip.ipv4_mapped is not None:
        ip = ip.ipv4_mapped
    address = key = str(ip)
    if ip.version == 6 and not ip.is_loopback:
        # One subscriber gets a whole /64, and can send from any address in it.
        key = f"{IPv6Address(int(ip) >> 64 << 64)}/64"
    return _Client(ip, address, key, ip.is_loopback)


def _name_key(name: str) -> str:
    """Keys are kept and logged, so a name that is long or odd is known by its digest."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    return f"name-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:32]}"


@lru_cache(maxsize=_REMEMBERED)
def _is_trusted(address: str, proxies: tuple[str, ...]) -> bool:
    ip = _parse(address).ip
    return ip is not None and any(ip in network for network in _networks(proxies))


@lru_cache(maxsize=8)
def _networks(proxies: tuple[str, ...]) -> tuple[IPv4Network | IPv6Network, ...]:
    return tuple(_folded(ip_network(proxy, strict=False)) for proxy in proxies)


def _folded(network: IPv4Network | IPv6Network) -> IPv4Network | IPv6Network:
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped) is not None:
        return IPv4Network((mapped, network.prefixlen - 96))
    return network
