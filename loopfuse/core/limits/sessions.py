"""The ACP session limiter."""

from __future__ import annotations

import threading
import time

from loopfuse.core.limits.quota import Quota
from loopfuse.core.limits.refusal import Clock, Refusal, whole_ms, whole_seconds

_MAX_SESSIONS, _WINDOW_SECONDS = 120, 10


class SessionLimiter:
    """One agent's budget of new sessions, shared by every method that makes one."""

    def __init__(self, *, clock: Clock = time.monotonic) -> None:
        self._quota = Quota()
        self._clock = clock
        self._lock = threading.Lock()
        self.refusals = 0

    def spend(self, method: str) -> Refusal | None:
        with self._lock:
            now = self._clock()
            if self._quota.spend(now, _WINDOW_SECONDS) <= _MAX_SESSIONS:
                return None
            self.refusals += 1
            ms = whole_ms(self._quota.expires - now)
        message = f"ACP session creation rate limit exceeded for {method}; retry after {whole_seconds(ms)}s."
        # Clients written for OpenClaw look for the text in `details`, under this code.
        wire = {"code": -32603, "message": message, "data": {"details": message, "retryAfterMs": ms}}
        return Refusal(message, ms, wire)
