"""The rule behind the auth, browser-origin and webhook limiters: too many failures in a window, then a lock."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from loopfuse.core.limits.locks import LockTable
from loopfuse.core.limits.refusal import Lockout
from loopfuse.core.window import count, new_window, slide

log = logging.getLogger("loopfuse.limits")

# The largest whole number that JavaScript holds exactly. Far larger ones fit no float, and so no clock.
MAX_SETTING = 2**53 - 1


@dataclass(frozen=True, slots=True)
class Rule:
    max_attempts: int
    window_ms: int
    lockout_ms: int

    def __post_init__(self) -> None:
        for name in ("max_attempts", "window_ms", "lockout_ms"):
            value = getattr(self, name)
            if type(value) is not int or not 1 <= value <= MAX_SETTING:
                raise ValueError(f"{name} must be a whole number from 1 to {MAX_SETTING}")


class _Record:
    __slots__ = ("expires", "held_until", "times", "was_used")

    def __init__(self) -> None:
        self.times, self.was_used = new_window(), False
        self.expires = self.held_until = float("-inf")


class Failures:
    """One scope's failures, by key. Not thread-safe."""

    def __init__(self, limiter: str, scope: str, rule: Rule, capacity: int) -> None:
        self.limiter, self.scope = limiter, scope
        self._rule = rule
        self._table: LockTable[str, _Record] = LockTable(capacity)
        self.refused = 0

    def __len__(self) -> int:
        return len(self._table.entries)

    def set_rule(self, rule: Rule) -> None:
        self._rule = rule
        for _, record in self._table.entries.items():  # noqa: PERF102 (not a dict)
            if record.times:
                record.expires = record.times[-1] + rule.window_ms / 1000

    def wait(self, key: str, now: float) -> float:
        """Seconds until the key may try, or 0."""
        return self._table.find(key, now)[1]

    def attempts_left(self, key: str, now: float) -> int:
        record = self._table.entries.get(key)
        spent = 0 if record is None else count(record.times, now, self._rule.window_ms / 1000)
        return self._rule.max_attempts - spent

    def fail(self, key: str, now: float) -> None:
        record, wait = self._table.find(key, now)
        if wait:
            return
        if record is None:
            record = _Record()
            self._table.add(key, record, now)
        rule = self._rule
        failures = slide(record.times, now, rule.window_ms / 1000) + 1
        if failures < rule.max_attempts:
            record.times.append(now)
            record.expires = now + rule.window_ms / 1000
            log.info(
                "wrong credential %d of %d: scope=%s key=%s", failures, rule.max_attempts, self.scope, key
            )
            return
        del record.times[:]
        self._table.lock(key, record, now + rule.lockout_ms / 1000, now)
        log.warning(
            "AUTH_RATE_LIMITED scope=%s key=%s: locked for %g s after %d wrong credentials in %g s",
            self.scope,
            key,
            rule.lockout_ms / 1000,
            failures,
            rule.window_ms / 1000,
        )
        if self._table.is_full(now):
            log.warning(
                "AUTH_RATE_LIMITED scope=%s is full of locks: new clients wait for one to end", self.scope
            )

    def succeed(self, key: str, now: float) -> None:
        """Forget the key's failures. A lock stays, since a right guess may have raced the ones that set it."""
        record = self._table.entries.get(key)
        if record is not None and record.held_until <= now:
            del record.times[:]
            record.expires = now

    def lockouts(self, now: float) -> list[Lockout]:
        return [Lockout(self.limiter, self.scope, key, left) for key, left in self._table.locks(now)]
