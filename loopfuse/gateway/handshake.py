"""The `connect` request, and the answer that admits a client."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import metadata
from typing import Any
from uuid import uuid4

from aiohttp import WSCloseCode
from pydantic import ConfigDict, Field

from loopfuse.gateway import bounds, frames
from loopfuse.gateway.access import Access, Visitor
from loopfuse.gateway.credentials import Grant
from loopfuse.gateway.methods import Caller, Params, RpcError, with_included


class _Open(Params):
    """Clients say more about themselves than the gateway needs."""

    model_config = ConfigDict(extra="ignore")


class _Auth(_Open):
    token: str | None = None
    password: str | None = None
    device_token: str | None = None


class _Connect(_Open):
    min_protocol: int
    max_protocol: int
    role: str | None = None
    scopes: list[str] | None = Field(default=None, max_length=64)
    auth: _Auth | None = None


class ProtocolMismatch(RpcError):
    def __init__(self) -> None:
        details = {"code": "PROTOCOL_MISMATCH", "expectedProtocol": frames.PROTOCOL}
        super().__init__("protocol mismatch", details=details)


def close_code(refusal: RpcError) -> int:
    return (
        WSCloseCode.PROTOCOL_ERROR if isinstance(refusal, ProtocolMismatch) else WSCloseCode.POLICY_VIOLATION
    )


def connect(request: frames.Request, visitor: Visitor, access: Access) -> tuple[Caller, Grant]:
    """Raises `RpcError`."""
    if request.method != "connect":
        raise RpcError("invalid handshake: first request must be connect")
    params = frames.read_params(_Connect, request)
    if not params.min_protocol <= frames.PROTOCOL <= params.max_protocol:
        raise ProtocolMismatch
    if params.role not in (None, "operator"):
        raise RpcError('invalid role: this gateway serves only "operator"')
    auth = params.auth or _Auth()
    # Only one of the two is compared, or each attempt would be worth two guesses.
    shared = (auth.password if access.credentials.kind == "password" else None) or auth.token or auth.password
    grant = access.authenticate(visitor, shared or "", auth.device_token or "")
    # Asking can narrow what the credential allows, and never widen it.
    scopes = grant.scopes & with_included(params.scopes) if params.scopes else grant.scopes
    return Caller(visitor.address, grant.device_id, scopes), grant


def hello(caller: Caller, methods: Iterable[str], events: Iterable[str], uptime_ms: int) -> dict[str, Any]:
    return {
        "type": "hello-ok",
        "protocol": frames.PROTOCOL,
        "server": {"version": _version(), "connId": str(uuid4())},
        "features": {"methods": sorted(methods), "events": sorted(events)},
        "snapshot": {
            "presence": [],
            "health": {},
            "stateVersion": {"presence": 0, "health": 0},
            "uptimeMs": uptime_ms,
        },
        "auth": {"role": "operator", "scopes": sorted(caller.scopes)},
        "policy": {
            "maxPayload": bounds.MAX_FRAME_BYTES,
            "maxBufferedBytes": bounds.MAX_BUFFERED_BYTES,
            "tickIntervalMs": round(bounds.TICK_SECONDS * 1000),
        },
    }


@cache
def _version() -> str:
    return metadata.version("loopfuse")
