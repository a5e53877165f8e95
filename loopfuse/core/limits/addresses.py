"""Who a request comes from, and the key under which every limiter counts that address."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

UNKNOWN = "unknown"
_REMEMBERED = 4096
_WITH_PORT = re.compile(r"\[([^\]]+)\](?::[0-9]{1,5})?|([0-9.]+):[0-9]{1,5}")


class ProxyRefused(Exception):
    """The request cannot be attributed to a client. Answer with `status`, and `wire` as the JSON body."""

    status = 403

    def __init__(self, advice: str) -> None:
        self.message = f"Proxy client attribution is required. {advice}"
        super().__init__(self.message)
        self.wire = {"error": {"type": "proxy_attribution_required", "message": self.message}}


class _Client(NamedTuple):
    ip: IPv4Address | IPv6Address | None
    address: str
    key: str
    is_loopback: bool


def client_key(address: str | None) -> str:
    """IPv4 as it is, IPv4-mapped IPv6 as IPv4, other IPv6 as its /64, and the rest as "unknown"."""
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
        raise ProxyRefused("Forwarding headers are accepted only from gateway.trustedProxies.")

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
    raise ProxyRefused("The proxy must put the client's address in X-Forwarded-For.")


def _parse_hop(entry: str) -> _Client:
    entry = entry.strip()
    if with_port := _WITH_PORT.fullmatch(entry):
        entry = with_port[1] or with_port[2]
    hop = _parse(entry)
    if hop.ip is None or "/" in entry:
        raise ProxyRefused("A forwarding header holds something that is not an IP address.")
    return hop


@lru_cache(maxsize=_REMEMBERED)
def _parse(text: str | None) -> _Client:
    try:
        # A zone names one of our own interfaces, not the client. Without "/64", a key is its own key.
        ip = ip_address((text or "").partition("%")[0].removesuffix("/64"))
    except ValueError:
        return _Client(None, UNKNOWN, UNKNOWN, False)
    if isinstance(ip, IPv6Address) and ip.ipv4_mapped is not None:
        ip = ip.ipv4_mapped
    address = key = str(ip)
    if ip.version == 6 and not ip.is_loopback:
        # One subscriber gets a whole /64, and can send from any address in it.
        key = f"{IPv6Address(int(ip) >> 64 << 64)}/64"
    return _Client(ip, address, key, ip.is_loopback)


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
