"""`health`, `guard.status`, `guard.release` and `gateway.restart.request`."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from loopfuse.core.limits.refusal import whole_ms
from loopfuse.core.status import Exchange
from loopfuse.gateway.methods import READ, WRITE, Caller, Params, RpcError

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.service")

MAX_LISTED = 10_000
_REASON_CHARACTERS = 200


class HealthParams(Params):
    probe: bool = False  # OpenClaw's clients send it; health here is always current


class StatusParams(Params):
    most: int = Field(default=200, ge=0, le=MAX_LISTED)


class ReleaseParams(Params):
    channel: str | None = None
    account: str | None = None
    conversation: str | None = None
    thread: str | None = None
    bot: str | None = None
    all: bool = False


class RestartParams(Params):
    reason: str | None = None
    skip_deferral: bool = False


class ServiceMethods:
    def __init__(self, service: Service) -> None:
        self._service = service
        register = service.methods.register
        register("health", self.health, params=HealthParams, scope=None)
        register("guard.status", self.status, params=StatusParams, scope=READ)
        register("guard.release", self.release, params=ReleaseParams, scope=WRITE, write=True)
        register("gateway.restart.request", self.restart, params=RestartParams, write=True)

    async def health(self, _: HealthParams, caller: Caller) -> dict[str, Any]:
        service = self._service
        channels: dict[str, dict[str, str]] = {}
        for health in service.supervisor.health():
            channels.setdefault(health.channel, {})[health.account] = health.state.value
        return {
            "ok": True,
            "ts": int(service.guard.clock() * 1000),
            "uptimeMs": whole_ms(service.uptime),
            "restarts": service.restarts.count,
            "channels": {name: {"accounts": accounts} for name, accounts in channels.items()},
        }

    async def status(self, params: StatusParams, caller: Caller) -> dict[str, Any]:
        accounts = [
            _on_wire(health, "since") | {"sinceMs": int(health.since * 1000)}
            for health in self._service.supervisor.health()
        ]
        return {"accounts": accounts} | await asyncio.to_thread(self._stops, params.most)

    def _stops(self, most: int) -> dict[str, Any]:
        status, lockouts = self._service.guard.status(most=most), self._service.limiters.lockouts()
        return {
            "stopped": _exchanges(status.stopped[:MAX_LISTED]),
            "stoppedCount": len(status.stopped),
            "running": _exchanges(status.running),
            "tracked": status.tracked,
            "store": status.store,
            "lockouts": [
                _on_wire(lockout, "seconds_left") | {"retryAfterMs": whole_ms(lockout.seconds_left)}
                for lockout in lockouts[:MAX_LISTED]
            ],
            "lockoutCount": len(lockouts),
        }

    async def release(self, params: ReleaseParams, caller: Caller) -> dict[str, Any]:
        selection = params.model_dump(exclude={"all"}, exclude_none=True)
        # A script whose variable came out empty must not set every loop going again.
        if not (selection or params.all):
            raise RpcError("name a channel, account, conversation, thread or bot, or set all: true")
        released = await asyncio.to_thread(self._service.guard.release, **selection)
        log.info("%s released %d stop(s)", caller, released)
        # Other processes' stops cannot be seen then, so nothing found does not mean that there are none.
        if not released and self._service.guard.store_state == "unreachable":
            message = "this process has no such stop, and the store is unreachable; try again when it is back"
            raise RpcError(message, "UNAVAILABLE", retryable=True)
        return {"ok": True, "released": released}

    async def restart(self, params: RestartParams, caller: Caller) -> dict[str, Any]:
        reason = params.reason and params.reason[:_REASON_CHARACTERS]
        plan = self._service.restarts.request(reason, skip_deferral=params.skip_deferral)
        restart = {
            "ok": True,
            "pid": os.getpid(),
            "reason": reason,
            "delayMs": plan.delay_ms,
            "cooldownMsApplied": plan.delay_ms,
            "coalesced": plan.coalesced,
        }
        is_due = not (plan.coalesced or plan.delay_ms)
        is_deferred = is_due and not params.skip_deferral and self._service.is_replying
        return {"ok": True, "status": "deferred" if is_deferred else plan.status, "restart": restart}


def _exchanges(exchanges: Iterable[Exchange]) -> list[dict[str, Any]]:
    return [
        _on_wire(exchange, "retry_after")
        | {"retryAfterMs": None if exchange.retry_after is None else whole_ms(exchange.retry_after)}
        for exchange in exchanges
    ]


def _on_wire(record: Any, left_out: str) -> dict[str, Any]:
    return {to_camel(name): value for name, value in asdict(record).items() if name != left_out}
