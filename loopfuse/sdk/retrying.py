"""Posts a message again after a failure that may pass."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from loopfuse.core.reply import SendError

T = TypeVar("T")

PAUSES = (0.25, 0.5, 1, 2, 4, 8, *[10] * 29)  # five minutes, to outlast a server's restart or a quota


class TemporarySendError(SendError):
    """Trying again may work, and cannot post twice. `retry_after` is the wait that the platform asked for."""

    def __init__(self, problem: str, retry_after: float = 0.0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


async def retry_send(attempt: Callable[[], Awaitable[T]], *, within: float = math.inf) -> T:
    """Repeat `attempt` while it raises `TemporarySendError`, with growing pauses, for about five minutes.

    No attempt starts more than `within` seconds from now: set it where idempotency keys expire.
    """
    deadline = time.monotonic() + within
    for pause in PAUSES:
        try:
            return await attempt()
        except TemporarySendError as error:
            wait = max(pause, error.retry_after)
            if time.monotonic() + wait > deadline:
                raise
        await asyncio.sleep(wait)
    return await attempt()
