"""The restart limiter. Keep it outside whatever it restarts, or each restart would erase the cooldown."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass
from typing import Literal

from loopfuse.core.limits.refusal import Clock, whole_ms

_COOLDOWN_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class RestartPlan:
    status: Literal["scheduled", "coalesced"]
    delay_ms: int

    @property
    def coalesced(self) -> bool:
        return self.status == "coalesced"

    @property
    def delay_seconds(self) -> float:
        return self.delay_ms / 1000


class RestartLimiter:
    """Spaces restarts and merges requests. It refuses none, and restarts nothing itself."""

    def __init__(self, *, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._cooled_at = float("-inf")
        self._pending = False

    def request(self) -> RestartPlan:
        """Whoever gets "scheduled" waits out the delay, and must then call `begin` or `cancel`."""
        with self._lock:
            delay_ms = whole_ms(max(self._cooled_at - self._clock(), 0.0))
            plan = RestartPlan("coalesced" if self._pending else "scheduled", delay_ms)
            self._pending = True
            return plan

    def begin(self) -> None:
        """The restart is starting, and so is the cooldown. A request from now on needs a new cycle."""
        with self._lock:
            self._pending = False
            self._cooled_at = self._clock() + _COOLDOWN_SECONDS

    def cancel(self) -> None:
        """The scheduled restart will not happen, so later requests must not be merged into it."""
        with self._lock:
            self._pending = False
