"""The failed-auth limiter."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from loopfuse.core.limits.addresses import client_key, is_loopback
from loopfuse.core.limits.failures import Failures, Rule
from loopfuse.core.limits.locks import CAPACITY
from loopfuse.core.limits.origin import origin_key
from loopfuse.core.limits.refusal import Clock, Lockout, Refusal, rpc_refusal, whole_ms

_BUSY_SECONDS = 1.0

_Bucket = tuple[Failures, str]


class Scope(StrEnum):
    """A kind of credential. Each has its own counts and its own table."""

    SHARED_SECRET = "shared-secret"
    DEVICE_TOKEN = "device-token"
    NODE_PAIRING = "node-pairing"
    NODE_REAPPROVAL = "node-reapproval"
    BOOTSTRAP_TOKEN = "bootstrap-token"
    WATCH_CHALLENGE = "watch-challenge"


class LockedOut(Exception):
    """The client may not try now, so its credential must not be looked at."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


class Attempt:
    """One look at a credential. It has failed unless told otherwise, or hanging up would be free."""

    ok: bool | None = False

    def succeed(self) -> None:
        self.ok = True

    def withdraw(self) -> None:
        """Count nothing, as for a missing credential."""
        self.ok = None


class AuthLimiter:
    """Locks a client out of a scope after too many wrong credentials. A missing credential is no failure.

    `origin` is the request's Origin header, if it has one.
    """

    def __init__(
        self,
        *,
        max_attempts: int = 10,
        window_ms: int = 60_000,
        lockout_ms: int = 300_000,
        exempt_loopback: bool = True,
        capacity: int = CAPACITY,
        clock: Clock = time.monotonic,
    ) -> None:
        self._rule = Rule(max_attempts, window_ms, lockout_ms)
        self._exempt_loopback = exempt_loopback
        self._clock = clock
        self._lock = threading.Lock()
        self._by_address = {scope: Failures("auth", scope.value, self._rule, capacity) for scope in Scope}
        # Apart, so that a page that makes up origins cannot fill the table that remote clients need.
        self._by_origin = {
            scope: Failures("browser-origin", scope.value, self._rule, capacity) for scope in Scope
        }
        self._tables = (*self._by_address.values(), *self._by_origin.values())
        self._verifying: Counter[_Bucket] = Counter()

    def configure(
        self,
        *,
        max_attempts: int | None = None,
        window_ms: int | None = None,
        lockout_ms: int | None = None,
        exempt_loopback: bool | None = None,
    ) -> None:
        """Change the settings given. Counts are kept, and a lock ends when it was going to."""
        given = {"max_attempts": max_attempts, "window_ms": window_ms, "lockout_ms": lockout_ms}
        with self._lock:
            self._rule = dataclasses.replace(
                self._rule, **{name: value for name, value in given.items() if value is not None}
            )
            for failures in self._tables:
                failures.set_rule(self._rule)
            if exempt_loopback is not None:
                self._exempt_loopback = exempt_loopback

    def check(self, client: str, scope: Scope, origin: str | None = None) -> Refusal | None:
        """Call before looking at the credential. If guesses can overlap, use `attempt` instead."""
        if (bucket := self._bucket(client, scope, origin)) is None:
            return None
        failures, key = bucket
        with self._lock:
            return _refuse(failures, failures.wait(key, self._clock()))

    def fail(self, client: str, scope: Scope, origin: str | None = None) -> None:
        if (bucket := self._bucket(client, scope, origin)) is not None:
            with self._lock:
                self._record(bucket, False)

    def succeed(self, client: str, scope: Scope, origin: str | None = None) -> None:
        if (bucket := self._bucket(client, scope, origin)) is not None:
            with self._lock:
                self._record(bucket, True)

    @contextmanager
    def attempt(self, client: str, scope: Scope, origin: str | None = None) -> Iterator[Attempt]:
        """Verify a credential inside this block, which may await. Entering it raises `LockedOut`."""
        bucket, attempt = self._bucket(client, scope, origin), Attempt()
        if bucket is not None and (refusal := self._begin(bucket)):
            raise LockedOut(refusal)
        try:
            yield attempt
        finally:
            if bucket is not None:
                self._end(bucket, attempt.ok)

    def lockouts(self) -> list[Lockout]:
        with self._lock:
            now = self._clock()
            found = [lockout for failures in self._tables for lockout in failures.lockouts(now)]
        return [lockout for lockout in found if not self._is_exempt(lockout.key)]

    def sizes(self) -> dict[str, int]:
        with self._lock:
            return {f"{failures.limiter}/{failures.scope}": len(failures) for failures in self._tables}

    @property
    def refusals(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for failures in self._tables:
            counts[failures.limiter] += failures.refused
        return dict(counts)

    def _bucket(self, client: str, scope: Scope, origin: str | None) -> _Bucket | None:
        if key := origin_key(client, origin):
            return self._by_origin[scope], key
        return None if self._is_exempt(client) else (self._by_address[scope], client_key(client))

    def _is_exempt(self, client: str) -> bool:
        return self._exempt_loopback and is_loopback(client)

    def _begin(self, bucket: _Bucket) -> Refusal | None:
        failures, key = bucket
        with self._lock:
            now = self._clock()
            wait = failures.wait(key, now)
            # Each guess under way may yet prove wrong, so it holds one of the attempts that are left.
            if not wait and self._verifying[bucket] >= max(failures.attempts_left(key, now), 1):
                wait = _BUSY_SECONDS
            if not wait:
                self._verifying[bucket] += 1
            return _refuse(failures, wait)

    def _end(self, bucket: _Bucket, ok: bool | None) -> None:
        with self._lock:
            self._verifying[bucket] -= 1
            if not self._verifying[bucket]:
                del self._verifying[bucket]
            if ok is not None:
                self._record(bucket, ok)

    def _record(self, bucket: _Bucket, ok: bool) -> None:
        failures, key = bucket
        (failures.succeed if ok else failures.fail)(key, self._clock())


def _refuse(failures: Failures, wait: float) -> Refusal | None:
    if not wait:
        return None
    failures.refused += 1
    return rpc_refusal(
        "INVALID_REQUEST",
        "unauthorized: too many failed authentication attempts (retry later)",
        whole_ms(wait),
        code="AUTH_RATE_LIMITED",
        authReason="rate_limited",
        recommendedNextStep="wait_then_retry",
    )
