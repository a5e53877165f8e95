"""One deadline for all the waiting that a stop, a move, a restart or an account's change does."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable

log = logging.getLogger("loopfuse.service")

_POLL_SECONDS = 0.02


class Patience:
    """`what` names the waiter in the log. `is_hurried` ends the wait early."""

    def __init__(
        self,
        what: str,
        seconds: float,
        clock: Callable[[], float] = time.monotonic,
        is_hurried: Callable[[], bool] = lambda: False,
    ) -> None:
        self._what = what
        self._seconds = seconds
        self._clock = clock
        self._is_hurried = is_hurried
        self._deadline = clock() + seconds
        self._has_waited = self._has_given_up = False

    @property
    def seconds_left(self) -> float:
        return 0.0 if self._is_hurried() else max(self._deadline - self._clock(), 0.0)

    async def wait_while(self, is_busy: Callable[[], bool]) -> None:
        # Polled, because the clock may be a test's.
        while not self._has_given_up and is_busy():
            if not self.seconds_left:
                self._has_given_up = True
                log.warning("%s goes ahead without waiting for replies in flight", self._what)
                return
            await asyncio.sleep(_POLL_SECONDS)
            if not self._has_waited and is_busy():
                self._has_waited = True
                log.info("%s waits up to %g s for replies in flight", self._what, self._seconds)
