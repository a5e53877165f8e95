"""Who is at the other end, and whether they may come in. Sockets and HTTP routes share these rules."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from loopfuse.core.config import Config
from loopfuse.core.limits import (
    Attempt,
    AuthLimiter,
    LockedOut,
    ProxyRefused,
    Refusal,
    Scope,
    client_address,
    client_key,
    is_loopback,
    normalise_origin,
)
from loopfuse.core.limits.addresses import UntrustedProxy
from loopfuse.core.limits.origin import OPAQUE
from loopfuse.gateway.credentials import Credentials, Grant, matches
from loopfuse.gateway.frames import clip
from loopfuse.gateway.methods import RpcError

log = logging.getLogger("loopfuse.gateway")

# Anyone can cause these warnings, so they end.
MAX_WARNINGS = 100


@dataclass(frozen=True, slots=True)
class Visitor:
    address: str
    origin: str | None  # set for a web page
    origin_allowed: bool


class Limited(RpcError):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(**refusal.wire)
        self.refusal = refusal


class OriginRefused(RpcError):
    def __init__(self) -> None:
        super().__init__(
            "origin not allowed (add it to gateway.controlUi.allowedOrigins)",
            details={"code": "CONTROL_UI_ORIGIN_NOT_ALLOWED"},
        )


class Access:
    """The rules of one config."""

    def __init__(self, config: Config, credentials: Credentials, limiter: AuthLimiter) -> None:
        gateway = config.gateway
        self.credentials = credentials
        self.hooks_path = config.hooks.path
        self._limiter = limiter
        self._proxies = gateway.trusted_proxies
        self._real_ip = gateway.allow_real_ip_fallback
        self._origins = frozenset(origin.lower().rstrip("/") for origin in gateway.control_ui.allowed_origins)
        self._web_origins = frozenset(map(normalise_origin, self._origins)) - {OPAQUE}
        self._warned_of: dict[str, set[str]] = {"proxies": set(), "origins": set()}

    def address(self, request: web.BaseRequest) -> str:
        """Raises `ProxyRefused`."""
        try:
            return client_address(
                request.remote, request.headers, self._proxies, allow_real_ip_fallback=self._real_ip
            )
        except ProxyRefused as refused:
            why = refused.message
            if isinstance(refused, UntrustedProxy):
                line = f"gateway.trustedProxies: {json.dumps([*self._proxies, refused.address])}"
                why = f"it sent forwarding headers. If it is your proxy, set {line}"
            peer = client_key(request.remote)
            self._warn_once("proxies", peer, f"refused a request from {peer}: {why}")
            raise

    def visitor(self, request: web.BaseRequest) -> Visitor:
        """Raises `ProxyRefused`."""
        address, host = self.address(request), request.headers.get("Host", "")
        if origin := request.headers.get("Origin", "").strip():
            return Visitor(address, origin, self._allows(origin, host, address))
        # A page that points its own domain at this machine sends no Origin with a GET, but that domain is
        # its Host. It can make up any number of them, so they share one budget.
        return Visitor(address, None if _is_local(_hostname(f"http://{host}")) else OPAQUE, True)

    def authenticate(self, visitor: Visitor, shared: str = "", device_token: str = "") -> Grant:
        """Raises `RpcError`."""
        if not visitor.origin_allowed:
            self._warn_of_origin(visitor.origin or OPAQUE)
            raise OriginRefused
        # The device first: were the shared secret tried first, a device could guess at it for nothing.
        offers: list[tuple[Scope, str, Sequence[Grant]]] = [
            (Scope.DEVICE_TOKEN, device_token.strip(), self.credentials.devices),
            (Scope.SHARED_SECRET, shared.strip(), [self.credentials.shared]),
        ]
        locked = None
        wrong: dict[Scope, Attempt] = {}
        with ExitStack() as attempts:
            for scope, guess, grants in [offer for offer in offers if offer[1]] or offers[1:]:
                try:
                    attempt = attempts.enter_context(
                        self._limiter.attempt(visitor.address, scope, visitor.origin)
                    )
                except LockedOut as lock:
                    locked = lock.refusal
                    continue
                if not guess:
                    attempt.withdraw()
                # Every one is compared, so that the time taken does not tell which matched.
                elif found := [grant for grant in grants if matches(guess, grant.secret)]:
                    attempt.succeed()
                    # A bearer is offered as both kinds, and is no wrong guess at the other.
                    for other in wrong.values():
                        other.withdraw()
                    return found[0]
                else:
                    wrong[scope] = attempt
        if locked:
            raise Limited(locked)
        # Clients that hold only a device token send it in both places.
        if Scope.DEVICE_TOKEN in wrong and shared in ("", device_token):
            raise _unauthorized("device token", "mismatch", "rotate/reissue device token")
        kind = self.credentials.kind
        raise _unauthorized(
            f"gateway {kind}", "mismatch" if wrong else "missing", f"provide gateway auth {kind}"
        )

    def _warn_of_origin(self, origin: str) -> None:
        normal = normalise_origin(origin)
        # An extension's origin has no normal form, and is listed as it is sent.
        name = clip(origin.lower()) if normal == OPAQUE else normal
        why = "it cannot be listed; serve it over HTTP"
        if name.partition("://")[2]:
            listed = json.dumps([*sorted(self._origins), name])
            why = f"if it is yours, set gateway.controlUi.allowedOrigins: {listed}"
        self._warn_once("origins", name, f"refused a page with the origin {json.dumps(name)}: {why}")

    def _warn_once(self, kind: str, who: str, warning: str) -> None:
        known = self._warned_of[kind]
        if who not in known and len(known) < MAX_WARNINGS:
            known.add(who)
            log.warning("%s", warning)
            if len(known) == MAX_WARNINGS:
                log.warning("no more refused %s are logged until the config changes", kind)

    def _allows(self, origin: str, host: str, address: str) -> bool:
        normal = normalise_origin(origin)
        if "*" in self._origins or origin.lower() in self._origins or normal in self._web_origins:
            return True
        name = _hostname(normal)
        if _is_local(name) and is_loopback(address):
            return True
        # Only by address: whoever owns a domain name can point it here.
        return _is_private(name) and normal == normalise_origin(f"{normal.partition(':')[0]}://{host}")


def bearer(request: web.BaseRequest) -> str:
    """The token in the Authorization header, or an empty string."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _unauthorized(what: str, fault: str, advice: str) -> RpcError:
    reason = f"{what.removeprefix('gateway ')} {fault}".replace(" ", "_")
    details = {
        "code": f"AUTH_{reason.upper()}",
        "authReason": reason,
        "canRetryWithDeviceToken": False,
        "recommendedNextStep": f"update_auth_{'configuration' if fault == 'missing' else 'credentials'}",
    }
    return RpcError(f"unauthorized: {what} {fault} ({advice})", details=details)


def _hostname(origin: str) -> str:
    return urlsplit(normalise_origin(origin)).hostname or ""


def _is_local(hostname: str) -> bool:
    return hostname == "localhost" or is_loopback(hostname)


def _is_private(hostname: str) -> bool:
    try:
        return not ip_address(hostname).is_global
    except ValueError:
        return False
