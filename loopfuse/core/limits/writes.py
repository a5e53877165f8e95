"""The control-plane write limiter."""

from __future__ import annotations

import logging
import threading
import time

from loopfuse.core.limits.addresses import client_key
from loopfuse.core.limits.locks import CAPACITY, LockTable
from loopfuse.core.limits.quota import Quota
from loopfuse.core.limits.refusal import Clock, Lockout, Refusal, rpc_refusal, whole_ms, whole_seconds

log = logging.getLogger("loopfuse.limits")

_MAX_WRITES, _WINDOW_SECONDS = 30, 60
_LIMIT = f"{_MAX_WRITES} per {_WINDOW_SECONDS}s"
_WRITES = frozenset(
    {
        "config.apply",
        "config.patch",
        "gateway.restart.request",
        "plugins.install",
        "plugins.setEnabled",
        "plugins.uninstall",
        "update.run",
    }
)


def is_write(method: str) -> bool:
    """Whether a method of this name is a write even if it was not declared one."""
    return method in _WRITES or method.startswith("worktrees.")


def name_caller(device_id: str | None, address: str) -> str:
    """For the log."""
    return f"the client at {address}" if device_id is None else f"device {device_id!r} at {address}"


class WriteLimiter:
    """A budget for each method, device and client address."""

    def __init__(self, *, capacity: int = CAPACITY, clock: Clock = time.monotonic) -> None:
        self._table: LockTable[tuple[str, str | None, str], Quota] = LockTable(capacity)
        self._clock = clock
        self._lock = threading.Lock()
        self.refusals = 0

    def spend(self, method: str, device_id: str | None, client: str) -> Refusal | None:
        """Call for each write, after authorising it. Pass a verified `device_id` only, or else None."""
        key = (method, device_id, client_key(client))
        with self._lock:
            now = self._clock()
            quota, wait = self._table.find(key, now)
            if wait:
                self.refusals += 1
                return _refusal(method, whole_ms(wait))
            if quota is None:
                quota = Quota()
                self._table.add(key, quota, now)
            if quota.spend(now, _WINDOW_SECONDS) == _MAX_WRITES:
                self._table.lock(key, quota, quota.expires, now)
                who = name_caller(device_id, key[2])
                log.warning("%r from %s has reached its limit of %s", method, who, _LIMIT)
        return None

    def lockouts(self) -> list[Lockout]:
        """The budgets that are used up. The scope is the method."""
        with self._lock:
            locks = self._table.locks(self._clock())
        return [
            Lockout("writes", method, client if device is None else f"{device}|{client}", left)
            for (method, device, client), left in locks
        ]

    def size(self) -> int:
        with self._lock:
            return len(self._table.entries)


def _refusal(method: str, ms: int) -> Refusal:
    message = f"rate limit exceeded for {method}; retry after {whole_seconds(ms)}s"
    return rpc_refusal("UNAVAILABLE", message, ms, method=method, limit=_LIMIT)
