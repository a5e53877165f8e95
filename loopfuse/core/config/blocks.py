"""The top-level blocks beside `channels`."""

from __future__ import annotations

import re
from ipaddress import ip_network
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from loopfuse.core.config.keys import Block, ClosedBlock, Count, Flag, is_url, must_be
from loopfuse.core.config.secrets import is_reference, variables_in
from loopfuse.core.limits.failures import MAX_SETTING

ALERT_URL_RULE = "must be an http:// or https:// address"


def _text_or_reference(value: Any) -> Any:
    if not (isinstance(value, str) or is_reference(value)):
        raise ValueError('must be a string, or a reference such as { source: "env", id: "NAME" }')
    return value


_STORE_OPTIONS = frozenset(
    {"client_name", "db", "password", "username"}
    | {f"ssl_{name}" for name in ("ca_certs", "cert_reqs", "certfile", "check_hostname", "keyfile")}
)


def _store_url(url: SecretStr) -> SecretStr:
    if not is_url(url.get_secret_value(), "redis", "rediss", "valkey", "valkeys"):
        raise ValueError("must be a redis://, rediss:// or valkey:// address")
    parts = urlsplit(url.get_secret_value())
    # Otherwise the start of such a password would be taken for the host's port, and logged.
    if parts.fragment or "@" in parts.path + parts.query:
        raise ValueError("must have any / ? or # in its password written as %2F, %3F or %23")
    if not re.fullmatch(r"/?|/[0-9]+/?", parts.path):
        raise ValueError("must end with the host, or with a database's number such as /0")
    if not _STORE_OPTIONS.issuperset(parse_qs(parts.query, keep_blank_values=True)):
        raise ValueError(f"takes only these options after its ?: {', '.join(sorted(_STORE_OPTIONS))}")
    return url


def _alert_url(url: Any) -> Any:
    # One that comes from elsewhere is checked by the gateway, when it fills it in.
    text = url.get_secret_value().strip() if isinstance(url, SecretStr) else None
    if text is not None and not variables_in(text) and not is_url(text, "http", "https"):
        raise ValueError(ALERT_URL_RULE)
    return url


def _network(text: str) -> str:
    ip_network(text, strict=False)
    return text


def _host(text: str) -> str:
    # Binding raises no OSError for these, so they would get past its error handling.
    text.encode("idna")
    if not text.isprintable():
        raise ValueError
    return text


def _origin(text: str) -> str:
    scheme, _, host = text.partition("://")
    # A path or a partial wildcard would never match, so it is refused and not ignored.
    if text != "*" and not (is_url(text, scheme.lower()) and set(host.rstrip("/")).isdisjoint("/?#@*")):
        raise ValueError
    return text


def _hooks_path(path: str) -> str:
    if not path.strip("/ "):
        raise ValueError('must name a path below the root, such as "/hooks"')
    return "/" + path.strip("/ ")


# Kept as written, so that a program that starts no gateway needs none of its secrets.
# `Config.resolve_secret` gives the value.
Unresolved = Annotated[SecretStr | dict[str, Any] | None, BeforeValidator(_text_or_reference)]
UNRESOLVED_KEYS = ("token", "password", "alertUrl")


class Store(ClosedBlock):
    url: Annotated[SecretStr, AfterValidator(_store_url)] | None = None


_Setting = Annotated[Count, Field(le=MAX_SETTING), must_be(f"a whole number above 0, up to {MAX_SETTING}")]


class RateLimit(ClosedBlock):
    max_attempts: _Setting = 10
    window_ms: _Setting = 60_000
    lockout_ms: _Setting = 300_000
    exempt_loopback: Flag = True


class Device(ClosedBlock):
    token: Annotated[SecretStr | dict[str, Any], BeforeValidator(_text_or_reference)] = Field(repr=False)
    scopes: tuple[Literal["operator.read", "operator.write", "operator.admin"], ...] = ("operator.read",)


class Auth(Block):
    mode: Literal["token", "password", "none", "trusted-proxy"] | None = None
    token: Unresolved = Field(default=None, repr=False)
    password: Unresolved = Field(default=None, repr=False)
    devices: dict[str, Device] = Field(default_factory=dict)
    rate_limit: RateLimit = Field(default_factory=RateLimit)


class ControlUi(Block):
    allowed_origins: tuple[
        Annotated[str, AfterValidator(_origin), must_be('an origin such as "https://example.org", or "*"')],
        ...,
    ] = ()


class Gateway(Block):
    port: Annotated[Count, Field(le=65535), must_be("a port number from 1 to 65535")] = 18789
    bind: Literal["loopback", "lan", "tailnet", "custom", "auto"] = "loopback"
    custom_bind_host: Annotated[str, AfterValidator(_host), must_be("an IP address or host name")] | None = (
        None
    )
    auth: Auth = Field(default_factory=Auth)
    control_ui: ControlUi = Field(default_factory=ControlUi)
    trusted_proxies: tuple[
        Annotated[str, AfterValidator(_network), must_be("an IP address or CIDR")], ...
    ] = ()
    allow_real_ip_fallback: Flag = False
    alert_url: Annotated[Unresolved, AfterValidator(_alert_url)] = Field(default=None, repr=False)

    @property
    def address(self) -> tuple[str, int]:
        """Where to listen. A `bind` that we cannot work out stays on loopback."""
        host = {"lan": "0.0.0.0", "custom": self.custom_bind_host}.get(self.bind)
        return host or "127.0.0.1", self.port


class Hooks(Block):
    enabled: Flag = False
    token: Unresolved = Field(default=None, repr=False)
    path: Annotated[str, AfterValidator(_hooks_path)] = "/hooks"

    @model_validator(mode="after")
    def _has_token(self) -> Hooks:
        if self.enabled and not self.token:
            raise ValueError("enabled hooks need a token; set hooks.token")
        return self
