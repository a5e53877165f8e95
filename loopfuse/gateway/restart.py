"""When the in-process restart happens: after the cooldown, and after the replies in flight."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from loopfuse.core import faults
from loopfuse.core.limits import RestartLimiter, RestartPlan

log = logging.getLogger("loopfuse.service")

# Longer than a responder's default timeout, yet a busy room cannot put a restart off for ever.
DEFERRAL_SECONDS = 300.0
_POLL_SECONDS = 0.1


class Restarts:
    def __init__(
        self,
        limiter: RestartLimiter,
        monotonic: Callable[[], float],
        *,
        drain: Callable[[], Awaitable[None]],
        cycle: Callable[[bool], Awaitable[None]],
    ) -> None:
        """`cycle` restarts, and is told whether replies in flight are still worth waiting for."""
        self.count = 0
        self._limiter = limiter
        self._monotonic = monotonic
        self._drain = drain
        self._cycle = cycle
        self._skip_deferral = False
        self._tasks: set[asyncio.Task[None]] = set()

    def request(self, reason: str | None = None, *, skip_deferral: bool = False) -> RestartPlan:
        """Never refuses. A request made while one is pending joins it."""
        plan = self._limiter.request()
        self._skip_deferral = skip_deferral or (plan.coalesced and self._skip_deferral)
        log.info("restart %s, due in %.1f s; reason: %r", plan.status, plan.delay_seconds, reason)
        if not plan.coalesced:
            task = asyncio.create_task(self._restart_at(self._monotonic() + plan.delay_seconds))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return plan

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._limiter.cancel()

    async def _restart_at(self, due: float) -> None:
        try:
            try:
                # In short steps, because the clock may be a test's. The first lets the caller's answer out.
                await asyncio.sleep(_POLL_SECONDS)
                while (left := due - self._monotonic()) > 0:
                    await asyncio.sleep(min(left, _POLL_SECONDS))
                patient = await self._defer()
            finally:
                self._limiter.begin()
            log.info("restarting")
            await self._cycle(patient)
            self.count += 1
            log.info("restarted")
        except Exception as error:
            log.error("the restart failed: %s", faults.describe(error))

    async def _defer(self) -> bool:
        """Whether every reply got out."""
        deadline, announced = self._monotonic() + DEFERRAL_SECONDS, False
        while not self._skip_deferral and self._monotonic() < deadline:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._drain()
                    return True
            if not announced:
                announced = True
                log.info("the restart waits up to %g s for replies in flight", DEFERRAL_SECONDS)
        log.warning("the restart goes ahead without waiting for replies in flight")
        return False
