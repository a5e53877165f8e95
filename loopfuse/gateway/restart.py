"""When the in-process restart falls due, and how long it may then wait."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable

from loopfuse.core import faults
from loopfuse.core.limits import RestartLimiter, RestartPlan
from loopfuse.core.tasks import start_in
from loopfuse.gateway import bounds
from loopfuse.gateway.patience import Patience

log = logging.getLogger("loopfuse.service")

_POLL_SECONDS = 0.1


class Restarts:
    def __init__(
        self,
        limiter: RestartLimiter,
        monotonic: Callable[[], float],
        *,
        cycle: Callable[[Patience], Awaitable[None]],
    ) -> None:
        self.count = 0
        self._limiter = limiter
        self._monotonic = monotonic
        self._cycle = cycle
        self._skip_deferral = self._is_due = False
        self._tasks: set[asyncio.Task[None]] = set()

    def request(self, reason: str | None = None, *, skip_deferral: bool = False) -> RestartPlan:
        """Never refuses. A request made while one is pending joins it."""
        plan = self._limiter.request()
        self._skip_deferral = skip_deferral or (plan.coalesced and self._skip_deferral)
        log.info("restart %s, due in %.1f s; reason: %r", plan.status, plan.delay_seconds, reason)
        if not plan.coalesced:
            start_in(self._tasks, self._restart_at(self._monotonic() + plan.delay_seconds))
        return plan

    def patience(self, what: str) -> Patience:
        """As long as a restart waits. One that skips its wait must not stand behind this one's either."""
        return Patience(
            what, bounds.DEFERRAL_SECONDS, self._monotonic, lambda: self._is_due and self._skip_deferral
        )

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._limiter.cancel()

    async def _restart_at(self, due: float) -> None:
        try:
            # In short steps, because the clock may be a test's. The first lets the caller's answer out.
            await asyncio.sleep(_POLL_SECONDS)
            while (left := due - self._monotonic()) > 0:
                await asyncio.sleep(min(left, _POLL_SECONDS))
            self._is_due = True
            log.info("restarting")
            await self._cycle(self.patience("the restart"))
            self.count += 1
            log.info("restarted")
        except Exception as error:
            log.error("the restart failed: %s", faults.describe(error))
        finally:
            self._is_due = False
            # Only now, so that requests made while the cycle waits join it, and can hurry it.
            self._limiter.begin()
