"""What a limiter answers when it says no, and how it reports a lock."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Clock = Callable[[], float]
"""Seconds that never run backwards, such as `time.monotonic`."""


def whole_ms(seconds: float) -> int:
    """Rounded up, so that a client that waits this long is not early."""
    # A difference of floats can be a hair over 60 s, which must not read as 61.
    return math.ceil(round(seconds * 1000, 3))


def whole_seconds(ms: int) -> int:
    return -(-ms // 1000)


@dataclass(frozen=True, slots=True)
class Refusal:
    message: str
    retry_after_ms: int
    wire: dict[str, Any]
    """The error as its protocol carries it."""

    @property
    def retry_after_seconds(self) -> int:
        return whole_seconds(self.retry_after_ms)


def rpc_refusal(code: str, message: str, ms: int, /, **details: str) -> Refusal:
    wire = {"code": code, "message": message, "retryable": True, "retryAfterMs": ms, "details": details}
    return Refusal(message, ms, wire)


@dataclass(frozen=True, slots=True)
class Lockout:
    limiter: str
    scope: str
    key: str
    seconds_left: float
