"""The pair window: a budget of events for two bots in one conversation, then a cooldown."""

from __future__ import annotations

from dataclasses import replace

from loopfuse.core.policy import Limits
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.core.window import new_window, slide

ALLOWED = Verdict(True, Reason.WITHIN_LIMITS)

PairKey = tuple[str, str, str, str, str]  # channel, account, conversation, then the two ids in order

MARK_BYTES = 4
_RECENT_MESSAGES = 64
_SMALL_BUDGET = 32
# Slack's last retry comes after five minutes.
_REDELIVERY_SECONDS = 600.0


class Pair:
    """`times`, `latest` and `cooldown_ends` are in the pair's own time; the rest follow the guard's clock."""

    __slots__ = (
        "cooldown_ends",
        "expires",
        "held_until",
        "latest",
        "limits",
        "marks",
        "refused",
        "stamp",
        "times",
        "was_used",
    )

    def __init__(self, limits: Limits) -> None:
        self.limits = limits  # as last applied, for status
        self.times = new_window()
        self.latest = 0.0
        self.cooldown_ends = 0.0
        self.marks = b""  # checksums of the recent message ids, end to end
        self.refused: dict[bytes, Verdict] | None = None  # those of them that were suppressed
        self.expires = 0.0
        self.held_until = 0.0
        self.was_used = False
        self.stamp = b""  # of the shared copy that this was made from

    def spend(self, timestamp: float | None, limits: Limits, now: float) -> Verdict:
        at = now if timestamp is None or timestamp > now else timestamp
        if at < self.latest:
            at = self.latest
        self.latest = at
        self.limits = limits
        if at < self.cooldown_ends:
            return suppress(Reason.PAIR_WINDOW, self.cooldown_ends - at, limits)
        self.held_until = 0.0
        self.expires = now + limits.window_seconds + _REDELIVERY_SECONDS
        times, most = self.times, limits.max_events_per_window
        # Old events are dropped only when there are enough to matter.
        if len(times) < most <= _SMALL_BUDGET or slide(times, at, limits.window_seconds) < most:
            times.append(at)
            return ALLOWED
        self.times = new_window()
        self.cooldown_ends = at + limits.cooldown_seconds
        self.held_until = max(now, at) + limits.cooldown_seconds
        self.expires = self.held_until + _REDELIVERY_SECONDS
        return suppress(Reason.PAIR_WINDOW, limits.cooldown_seconds, limits, tripped=True)

    def peek(self, limits: Limits, now: float) -> Verdict:
        """The verdict for something that spends no budget."""
        left = self.cooldown_left(now)
        return suppress(Reason.PAIR_WINDOW, left, limits) if left else ALLOWED

    def cooldown_left(self, now: float) -> float:
        # By the guard's clock, so that a stop shows and can be released when the platform's runs behind.
        return max(0.0, self.held_until - now)

    def recall(self, mark: bytes) -> Verdict:
        """The verdict that a message in `marks` got."""
        return self.refused.get(mark, ALLOWED) if self.refused else ALLOWED

    def remember(self, mark: bytes, verdict: Verdict) -> None:
        marks = self.marks = self.marks + mark
        if len(marks) > (self.limits.max_events_per_window + _RECENT_MESSAGES) * MARK_BYTES:
            if self.refused:
                self.refused.pop(self.marks[:MARK_BYTES], None)
            self.marks = self.marks[MARK_BYTES:]
        if verdict is not ALLOWED:
            if self.refused is None:
                self.refused = {}
            self.refused[mark] = replace(verdict, tripped=False) if verdict.tripped else verdict

    def take_stops(self, other: Pair) -> None:
        if other.held_until > self.held_until:
            self.times, self.cooldown_ends, self.held_until = (
                new_window(),
                other.cooldown_ends,
                other.held_until,
            )

    def release(self) -> None:
        self.times = new_window()
        self.cooldown_ends = self.held_until = 0.0


def suppress(reason: Reason, retry_after: float | None, limits: Limits, *, tripped: bool = False) -> Verdict:
    return Verdict(limits.dry_run, reason, retry_after, limits.dry_run, tripped)
