"""The table of RPC methods. Whether a method is a write, and so limited, is declared here and only here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from loopfuse.core.limits.writes import name_caller

READ, WRITE, ADMIN = "operator.read", "operator.write", "operator.admin"
_INCLUDED = {ADMIN: (WRITE, READ), WRITE: (READ,)}


def with_included(scopes: Iterable[str]) -> frozenset[str]:
    """These scopes and the lesser ones that they include."""
    return frozenset(scope for held in scopes for scope in (held, *_INCLUDED.get(held, ())))


class RpcError(Exception):
    """A refusal that is sent to the caller as it is, so keep secrets out of it."""

    def __init__(self, message: str, code: str = "INVALID_REQUEST", **fields: Any) -> None:
        super().__init__(message)
        self.wire = {"code": code, "message": message, **fields}


def missing_scope(scope: str | None) -> RpcError:
    details = {"code": "MISSING_SCOPE", "missingScope": scope, "requiredScopes": [scope]}
    return RpcError(f"missing scope: {scope}", "FORBIDDEN", details=details)


class Params(BaseModel):
    """Base for a method's parameters. Fields are snake_case here and camelCase on the wire."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, hide_input_in_errors=True
    )


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is calling, as the server established it."""

    address: str
    device_id: str | None
    scopes: frozenset[str]

    def __str__(self) -> str:
        return name_caller(self.device_id, self.address)

    def may(self, scope: str | None) -> bool:
        return scope is None or scope in self.scopes or ADMIN in self.scopes


Handler = Callable[[Any, Caller], Awaitable[Mapping[str, Any] | None]]
"""Gets the validated parameters and the caller, and returns the payload. None is an empty one."""


@dataclass(frozen=True, slots=True)
class Method:
    name: str
    handler: Handler
    params: type[BaseModel]
    scope: str | None
    write: bool


class Methods(dict[str, Method]):
    def register(
        self,
        name: str,
        handler: Handler,
        *,
        params: type[BaseModel] = Params,
        scope: str | None = ADMIN,
        write: bool = False,
    ) -> None:
        """Add a method. A `scope` of None admits every authenticated caller."""
        if name in self or name == "connect":
            raise ValueError(f"the method {name!r} is already registered")
        self[name] = Method(name, handler, params, scope, write)
