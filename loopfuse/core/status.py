"""What the guard is doing now, for operators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loopfuse.core.rules.pair import Pair, PairKey
from loopfuse.core.verdict import Reason
from loopfuse.core.window import count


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
    retry_after: float | None  # seconds until the stop ends by itself
    dry_run: bool


@dataclass(frozen=True, slots=True)
class Status:
    stopped: tuple[Exchange, ...]
    running: tuple[Exchange, ...]  # nearest to a limit first
    tracked: int  # records in memory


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
            self.channel in (None, exchange.channel)
            and self.account in (None, exchange.account)
            and self.conversation in (None, exchange.conversation)
            # Threads share their room's pair window, so any of them names it.
            and (self.thread in (None, exchange.thread) or exchange.reason is Reason.PAIR_WINDOW)
            and (self.bot is None or self.bot in exchange.bots)
        )


def pair_exchanges(pairs: Iterable[tuple[PairKey, Pair]], now: float) -> Iterator[tuple[Exchange, Pair]]:
    for (channel, account, conversation, one, other), pair in pairs:
        left, limit = pair.cooldown_left(now), pair.limits.max_events_per_window
        used = limit if left else count(pair.times, now, pair.limits.window_seconds)
        if used:
            exchange = Exchange(
                channel=channel,
                account=account,
                conversation=conversation,
                thread=None,
                bots=(one, other),
                reason=Reason.PAIR_WINDOW,
                used=used,
                limit=limit,
                stopped=left > 0,
                retry_after=left or None,
                dry_run=pair.limits.dry_run,
            )
            yield exchange, pair
