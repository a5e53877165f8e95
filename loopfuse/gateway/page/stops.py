"""One stop: what tells it from every other, and lifting it alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, cast

from loopfuse.core.guard import Guard
from loopfuse.core.status import Exchange, Selection
from loopfuse.core.verdict import Reason, Trip


class StopId(NamedTuple):
    channel: str
    account: str
    conversation: str
    thread: str | None
    bots: tuple[str, str]  # a pair window's in order of name; a turn rule's as sender, then receiver
    is_window: bool

    @classmethod
    def named(
        cls, channel: str, account: str, room: str, thread: str | None, bots: tuple[str, str], reason: Reason
    ) -> Self:
        if reason is Reason.PAIR_WINDOW:
            return cls(channel, account, room, None, (min(bots), max(bots)), True)
        return cls(channel, account, room, thread, bots, False)

    @classmethod
    def of(cls, found: Exchange | Trip) -> Self:
        bots = found.bots if isinstance(found, Exchange) else (found.sender, found.receiver)
        return cls.named(found.channel, found.account, found.conversation, found.thread, bots, found.reason)

    @property
    def names(self) -> tuple[str | None, ...]:
        return self.channel, self.account, self.conversation, self.thread, *self.bots

    def covers(self, exchange: Exchange) -> bool:
        return exchange.stopped and self.of(exchange) == self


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


def release(guard: Guard, stop: StopId) -> bool:
    """Lift this stop and no other. Returns whether it held. It may wait for the store.

    `Guard.release` cannot: it takes a stop outside any thread to mean all threads, names neither the rule
    nor the second bot, and reads every record to find what this goes straight to.
    """
    key = (stop.channel, stop.account, stop.conversation, *(stop.bots if stop.is_window else stop.bots[1:]))
    lift = partial(guard._state.release, key, cast(Selection, stop), guard.clock())
    with guard._lock:
        if guard._store is None:
            return lift() > 0
        change = guard._store.add((key,), lift, is_awaited=True, outlasts_outage=True)
    return change.wait() > 0


def epoch_ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)
