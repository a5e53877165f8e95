"""What the guard is doing now, for operators."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self

from loopfuse.core.rules.crowd import IDLE_SECONDS, NEWCOMERS
from loopfuse.core.rules.pair import Pair, PairKey
from loopfuse.core.rules.room import OPENINGS, Room, RoomKey
from loopfuse.core.rules.speaker import limit_of
from loopfuse.core.verdict import Reason, Trip
from loopfuse.core.window import count

StoreState = Literal["memory", "shared", "unreachable"]


@dataclass(frozen=True, slots=True)
class Exchange:
    """Where two bots stand against one rule."""

    channel: str
    account: str
    conversation: str
    thread: str | None
    bots: tuple[str, str]
    reason: Reason  # the rule
    used: int
    limit: int
    stopped: bool
    retry_after: float | None  # seconds until the stop ends by itself; for a turn rule, if left idle
    dry_run: bool

    @property
    def is_near_limit(self) -> bool:
        return 2 * self.used >= self.limit


@dataclass(frozen=True, slots=True)
class Status:
    stopped: tuple[Exchange, ...]
    running: tuple[Exchange, ...]  # nearest to a limit first
    tracked: int  # records
    store: StoreState = "memory"  # unless shared, all this is one process's


@dataclass(frozen=True, slots=True)
class Selection:
    """Which stops to release. None matches anything."""

    channel: str | None
    account: str | None
    conversation: str | None
    thread: str | None
    bot: str | None

    def covers(self, exchange: Exchange) -> bool:
        return (
            exchange.stopped
            and self.channel in (None, exchange.channel)
            and self.account in (None, exchange.account)
            and self.conversation in (None, exchange.conversation)
            # Threads share their room's pair window, so any of them names it.
            and (self.thread in (None, exchange.thread) or exchange.reason is Reason.PAIR_WINDOW)
            and (self.bot is None or self.bot in exchange.bots)
        )


class StopId(NamedTuple):
    """What tells one stop from every other."""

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

    @property
    def key(self) -> tuple[str, ...]:
        """Of the record that holds it."""
        return (
            self.channel,
            self.account,
            self.conversation,
            *(self.bots if self.is_window else self.bots[1:]),
        )

    def covers(self, exchange: Exchange) -> bool:
        return exchange.stopped and self.of(exchange) == self


Releasable = tuple[Exchange, Callable[[], None]]


def summarise(most: int, records: Iterable[tuple[object, list[Exchange]]]) -> Status:
    """It keeps only what it returns, because there may be very many records."""
    stopped: list[Exchange] = []
    tracked = 0

    def running() -> Iterator[Exchange]:
        nonlocal tracked
        for _, exchanges in records:
            tracked += 1
            stopped.extend(exchange for exchange in exchanges if exchange.stopped)
            yield from (exchange for exchange in exchanges if not exchange.stopped)

    # One more, because asked for none it would read nothing.
    nearest = heapq.nlargest(most + 1, running(), key=lambda exchange: exchange.used / exchange.limit)
    return Status(tuple(stopped), tuple(nearest[:most]), tracked)


def exchanges_of(key: Any, record: Pair | Room, now: float) -> Iterator[Releasable]:
    if isinstance(record, Pair):
        return _pair_exchanges(key, record, now)
    return _room_exchanges(key, record, now)


def _pair_exchanges(key: PairKey, pair: Pair, now: float) -> Iterator[Releasable]:
    left, limit = pair.cooldown_left(now), pair.limits.max_events_per_window
    used = limit if left else count(pair.times, now, pair.limits.window_seconds)
    if used:
        exchange = Exchange(
            *key[:3],
            thread=None,
            bots=key[3:],
            reason=Reason.PAIR_WINDOW,
            used=used,
            limit=limit,
            stopped=left > 0,
            retry_after=left or None,
            dry_run=pair.limits.dry_run,
        )
        yield exchange, pair.release


def _room_exchanges(key: RoomKey, room: Room, now: float) -> Iterator[Releasable]:
    running_rule = Reason.BOT_TURNS if room.limits.max_bot_turns else Reason.STALE_TURNS
    for thread_name, thread in room.threads.items():
        for name, speaker in thread.speakers.items():
            rule = speaker.stop or running_rule
            limit, left = limit_of(rule, room.limits), (speaker.arrived or now) + IDLE_SECONDS - now
            used = speaker.turns if rule is Reason.BOT_TURNS else speaker.stale
            # Every exchange's first turn is also counted for a stand-in, and would be listed twice.
            is_stand_in = name == NEWCOMERS or thread_name == OPENINGS
            if limit and left > 0 and (speaker.stop or used > is_stand_in):
                exchange = Exchange(
                    *key[:3],
                    thread=speaker.place,
                    bots=(speaker.sender, key[3]),
                    reason=rule,
                    used=limit if speaker.stop else used,
                    limit=limit,
                    stopped=speaker.stop is not None,
                    retry_after=left if speaker.stop else None,
                    dry_run=room.limits.dry_run,
                )
                yield exchange, partial(room.release, thread, speaker)
