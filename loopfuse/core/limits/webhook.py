"""The webhook limiter."""

from __future__ import annotations

import threading
import time

from loopfuse.core.limits.addresses import client_key
from loopfuse.core.limits.failures import Failures, Rule
from loopfuse.core.limits.locks import CAPACITY
from loopfuse.core.limits.refusal import Clock, Lockout, Refusal, whole_ms, whole_seconds

_RULE = Rule(max_attempts=20, window_ms=60_000, lockout_ms=60_000)
_MESSAGE = "Too Many Requests"


class WebhookLimiter:
    """Locks out a client, loopback too, after too many wrong tokens. A missing token is no failure.

    Call `check` before comparing the token, or a right guess would pass the lock.
    """

    def __init__(self, *, capacity: int = CAPACITY, clock: Clock = time.monotonic) -> None:
        self._failures = Failures("webhook", "hook-auth", _RULE, capacity)
        self._clock = clock
        self._lock = threading.Lock()
        # Read without the lock: while nobody has failed lately, a request costs one attribute lookup.
        self._is_empty = True

    def size(self) -> int:
        with self._lock:
            return len(self._failures)

    @property
    def refusals(self) -> int:
        return self._failures.refused

    def check(self, client: str) -> Refusal | None:
        if self._is_empty:
            return None
        with self._lock:
            wait = self._failures.wait(client_key(client), self._clock())
            if not wait:
                self._is_empty = not len(self._failures)
                return None
            self._failures.refused += 1
        ms = whole_ms(wait)
        headers = {"Retry-After": str(whole_seconds(ms))}
        return Refusal(_MESSAGE, ms, {"status": 429, "headers": headers, "text": _MESSAGE})

    def fail(self, client: str) -> None:
        with self._lock:
            self._is_empty = False
            self._failures.fail(client_key(client), self._clock())

    def succeed(self, client: str) -> None:
        if not self._is_empty:
            with self._lock:
                self._failures.succeed(client_key(client), self._clock())

    def lockouts(self) -> list[Lockout]:
        with self._lock:
            return self._failures.lockouts(self._clock())
