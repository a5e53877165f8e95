"""How a sender posts: its pace, its parts and its wording. This is what tells a feed from a loop."""

from __future__ import annotations

import math

from loopfuse.core.rules.phrases import CHECKSUMS, Phrases

# Faster than this is the pair window's business, at its default of 20 a minute.
PART_SECONDS = 3.0
_MAX_PARTS = 12
# A schedule: the longest gap is within this share of the shortest.
_STEADY_SPREAD = 0.25
_STEADY_GAPS = 3
# An exchange is over when the sender has let this many of its longest gaps pass, and at least this long.
_ENDED_GAPS, _ENDED_SECONDS = 5, 120.0
# Gaps below this are what a bot needs to answer, so less is taken on trust.
_QUICK_SECONDS = 60.0
SLOWEST_ANSWER_SECONDS = 600.0
_WORDING_BITS, _WORDING_PHRASES = 512, 12
_BIT_OF = [1 << place for place in range(_WORDING_BITS)] * (CHECKSUMS // _WORDING_BITS)
ANY_WORDING = (1 << _WORDING_BITS) - 1


def wording_of(message: Phrases) -> int:
    """A message's first phrases, as a set of bits."""
    bits = 0
    for phrase in message[0][:_WORDING_PHRASES]:
        bits |= _BIT_OF[ord(phrase)]
    return bits


class Habits:
    __slots__ = (
        "gaps",
        "lead",
        "longest",
        "part_gap",
        "parts",
        "recent",
        "shortest",
        "soonest",
        "total",
        "wording",
    )

    def __init__(self) -> None:
        self.parts = 0  # of the current message
        self.lead = 0.0  # the gap before it
        self.part_gap = 0.0  # the longest gap seen between parts
        self.wording = 0
        self.soonest = math.inf  # the shortest gap at which it is trusted to post unprompted
        self.forget_pace()

    def forget_pace(self) -> None:
        self.gaps = 0
        self.shortest = math.inf
        self.longest = self.total = self.recent = 0.0

    def learn(self, gap: float, wording: int) -> None:
        if gap < self.shortest:
            self.shortest = gap
        if gap > self.longest:
            self.longest = gap
        self.gaps += 1
        self.total += gap
        self.recent += (gap - self.recent) / (min(8, self.gaps))
        self.wording |= wording

    def is_part(self, gap: float, *, answered: bool, is_news: bool) -> bool:
        """Whether a message continues the one before.

        Once we have answered, it might answer us instead. It is then a part only at a gap seen between
        parts, or if it is news in a burst that followed a pause.
        """
        is_burst = is_news and self.lead > 4 * PART_SECONDS
        if gap < PART_SECONDS and (not answered or is_burst or gap < 1.5 * self.part_gap):
            if not answered and gap > self.part_gap:
                self.part_gap = gap
            self.parts += 1
            if self.parts < _MAX_PARTS:
                return True
        self.parts, self.lead = 0, gap
        return False

    @property
    def is_steady(self) -> bool:
        return self.gaps >= _STEADY_GAPS and self.longest <= self.shortest * (1 + _STEADY_SPREAD)

    @property
    def is_irregular(self) -> bool:
        return self.gaps >= _STEADY_GAPS and self.longest > 2 * self.shortest

    @property
    def is_speeding_up(self) -> bool:
        return self.mean > 2.5 * self.recent

    @property
    def slowest_answer(self) -> float:
        """How long an answer from it may take, if its gaps so far were answers."""
        return min(max(_QUICK_SECONDS, 1.5 * self.longest), SLOWEST_ANSWER_SECONDS)

    @property
    def mean(self) -> float:
        return self.total / self.gaps if self.gaps else 0.0

    def is_on_schedule(self, gap: float) -> bool:
        spread, jitter = self.longest - self.shortest, self.longest / 50
        # Before there are enough gaps to call it steady, only clockwork will do.
        slack = max(spread, jitter) if self.is_steady else jitter - spread
        return slack > 0 and self.shortest - slack <= gap <= self.longest + slack

    def is_clockwork(self, elapsed: float, gaps: int) -> bool:
        """Whether this many gaps in a row kept a schedule too exact to be chance."""
        return self.longest <= 1.1 * self.shortest and self.is_on_schedule(elapsed / gaps)

    def sounds_usual(self, wording: int) -> bool:
        if not wording:
            return self.wording in (0, ANY_WORDING)
        return 2 * (wording & self.wording).bit_count() >= wording.bit_count()

    def is_usual(self, gap: float, wording: int) -> bool:
        """Whether a message keeps to the sender's schedule or, if it has none, to its pace and wording."""
        if self.is_steady:
            return self.is_on_schedule(gap)
        if self.is_speeding_up:
            return False
        return gap >= self.mean or (gap >= self.soonest and self.sounds_usual(wording))

    def kept_its_ways(self, gap: float, wording: int | None) -> bool:
        """Whether a message sent in our silence is like those before. No wording means free text."""
        if self.longest >= _QUICK_SECONDS:
            return gap <= 8 * self.longest
        return gap <= 2 * self.longest and (wording is None or self.sounds_usual(wording))

    def has_ended(self, gap: float) -> bool:
        return gap > _ENDED_SECONDS and self.gaps > 0 and gap > _ENDED_GAPS * self.longest
