"""One stop, as the page lists it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from loopfuse.core.status import Exchange, StopId
from loopfuse.core.verdict import Reason, Trip


@dataclass(eq=False, slots=True)
class Stop:
    id: StopId
    reason: Reason
    dry_run: bool
    until: float | None  # when its cooldown ends
    at: float | None = None  # when it tripped, if this process saw that
    receiver: str | None = None
    state: str = "stopped"  # then "released" or "ended"

    @classmethod
    def of(cls, found: Exchange | Trip, now: float) -> Self:
        id = StopId.of(found)
        until = now + (found.retry_after or 0) if id.is_window else None
        if isinstance(found, Trip):
            return cls(id, found.reason, found.dry_run, until, now, found.receiver)
        return cls(id, found.reason, found.dry_run, until, receiver=None if id.is_window else id.bots[1])

    def holds(self, now: float) -> bool:
        return self.state == "stopped" and (self.until is None or now < self.until)

    def on_wire(self, now: float) -> dict[str, Any]:
        return {
            "channel": self.id.channel,
            "account": self.id.account,
            "conversation": self.id.conversation,
            "thread": self.id.thread,
            "bots": self.id.bots,
            "receiver": self.receiver,
            "reason": self.reason,
            "dryRun": self.dry_run,
            "state": "ended" if self.state == "stopped" and not self.holds(now) else self.state,
            "atMs": epoch_ms(self.at),
            "untilMs": epoch_ms(self.until),
        }


def epoch_ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)
