"""Who is at the other end, and whether they may come in. Sockets and HTTP routes share these rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from loopfuse.core.config import Config
from loopfuse.core.limits import AuthLimiter, Refusal, Scope, client_address, is_loopback, normalise_origin
from loopfuse.core.limits.origin import OPAQUE
from loopfuse.gateway.credentials import Grant, load_credentials, matches
from loopfuse.gateway.methods import RpcError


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
    """The rules of one config. Raises `ConfigError`."""

    def __init__(self, config: Config, limiter: AuthLimiter) -> None:
        gateway = config.gateway
        self.credentials = load_credentials(config)
        self.hooks_path = config.hooks.path
        self._limiter = limiter
        self._proxies = gateway.trusted_proxies
        self._real_ip = gateway.allow_real_ip_fallback
        self._origins = frozenset(origin.lower().rstrip("/") for origin in gateway.control_ui.allowed_origins)
        self._web_origins = frozenset(map(normalise_origin, self._origins)) - {OPAQUE}

    def address(self, request: web.BaseRequest) -> str:
        """Raises `ProxyRefused`."""
        return client_address(
            request.remote, request.headers, self._proxies, allow_real_ip_fallback=self._real_ip
        )

    def visitor(self, request: web.BaseRequest) -> Visitor:
        """Raises `ProxyRefused`."""
        address, host = self.address(request), request.headers.get("Host", "")
        if origin := request.headers.get("Origin", "").strip():
            return Visitor(address, origin, self._allows(origin, host, address))
        # A page that points its own domain at this machine sends no Origin with a GET, but that domain is
        # its Host. It can make up any number of them, so they share one budget.
        return Visitor(address, None if _is_local(_hostname(f"http://{host}")) else OPAQUE, True)

    def authenticate(self, visitor: Visitor, shared: str = "", device_token: str = "") -> Grant:
        """Raises `RpcError`. Nothing here awaits, so parallel guesses cannot slip between check and count."""
        if not visitor.origin_allowed:
            raise OriginRefused
        # The device first: were the shared secret tried first, a device could guess at it for nothing.
        offers: list[tuple[Scope, str, Sequence[Grant]]] = [
            (Scope.DEVICE_TOKEN, device_token.strip(), self.credentials.devices),
            (Scope.SHARED_SECRET, shared.strip(), [self.credentials.shared]),
        ]
        locked, wrong = None, []
        for scope, guess, grants in [offer for offer in offers if offer[1]] or offers[1:]:
            if refusal := self._limiter.check(visitor.address, scope, visitor.origin):
                locked = refusal
            elif guess:
                # Every one is compared, so that the time taken does not tell which matched.
                if found := [grant for grant in grants if matches(guess, grant.secret)]:
                    self._limiter.succeed(visitor.address, scope, visitor.origin)
                    return found[0]
                wrong.append(scope)
        for scope in wrong:
            self._limiter.fail(visitor.address, scope, visitor.origin)
        if locked:
            raise Limited(locked)
        # Clients that hold only a device token send it in both places.
        if Scope.DEVICE_TOKEN in wrong and shared in ("", device_token):
            raise _unauthorized("device token", "mismatch", "rotate/reissue device token")
        kind = self.credentials.kind
        raise _unauthorized(
            f"gateway {kind}", "mismatch" if wrong else "missing", f"provide gateway auth {kind}"
        )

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
