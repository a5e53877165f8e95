"""The limiters of one process."""

from __future__ import annotations

import time

from loopfuse.core.limits.auth import AuthLimiter
from loopfuse.core.limits.refusal import Clock, Lockout
from loopfuse.core.limits.restart import RestartLimiter
from loopfuse.core.limits.webhook import WebhookLimiter
from loopfuse.core.limits.writes import WriteLimiter


class Limiters:
    """Make one, and keep it across restarts and config changes. Each ACP agent has its own limiter."""

    def __init__(self, *, clock: Clock = time.monotonic) -> None:
        self.auth = AuthLimiter(clock=clock)
        self.webhook = WebhookLimiter(clock=clock)
        self.writes = WriteLimiter(clock=clock)
        self.restart = RestartLimiter(clock=clock)

    def lockouts(self) -> list[Lockout]:
        return [*self.auth.lockouts(), *self.webhook.lockouts(), *self.writes.lockouts()]

    def sizes(self) -> dict[str, int]:
        """Entries in each table."""
        return {**self.auth.sizes(), "webhook": self.webhook.size(), "writes": self.writes.size()}

    @property
    def refusals(self) -> dict[str, int]:
        """Refusals so far, by limiter."""
        return {**self.auth.refusals, "webhook": self.webhook.refusals, "writes": self.writes.refusals}
