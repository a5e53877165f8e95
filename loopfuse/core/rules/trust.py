"""Whether a sender posts of its own accord.

Every stop is also an experiment: a loop falls silent when we do, and a feed does not. A sender that
passes it is trusted for what it did in the silence, that pace and that wording, and only for a while.
"""

from __future__ import annotations

import math

from loopfuse.core.rules.habits import ANY_WORDING, Habits

# Own posts that we answer before one is withheld to check again: once the sender has proved a feed, and
# while all we know is that its exchanges end by themselves.
_PROVED_CREDIT, _FIRST_CREDIT = 200, 75
# Waiting out a sender's usual number of messages per answer may cost one in this many.
_MESSAGES_PER_WITHHELD = 50
# How long a late answer to our last post is waited for: at most, and at each level of doubt.
PATIENCE_SECONDS = 60.0
_DOUBTED_PATIENCE_SECONDS = (600.0, 3600.0)
_SETTLED_MESSAGES = 40
_MAX_IN_FLIGHT = 5
# A feed that posts at random comes sooner than its mean gap divided by this about one time in as many.
_CHANCE_GAP = 16


class Trust:
    __slots__ = (
        "answers",
        "checks",
        "credit",
        "doubt",
        "heard",
        "is_feed",
        "longest_run",
        "proved_pace",
        "relapses",
        "was_proved",
    )

    def __init__(self) -> None:
        self.is_feed = self.was_proved = False
        self.credit = _FIRST_CREDIT
        self.checks = 0
        self.relapses = 0  # stops since it proved a feed
        self.doubt = 0  # raises the silence that it must outlast; a settled feed has -1
        self.heard = self.answers = 0  # since the last proof
        self.proved_pace = 0.0  # its mean gap when it first proved a feed
        self.longest_run = 0  # of its messages between two of our answers

    @property
    def is_recent_feed(self) -> bool:
        return self.was_proved and self.doubt >= 0

    def late_answers(self, run: int, habits: Habits) -> int:
        """How many messages our earlier posts may still draw. `run` of those heard came during the stop."""
        sends_several = 2 * self.heard > 3 * self.answers + 2 * run
        affordable = max(2, self.heard // _MESSAGES_PER_WITHHELD)
        per_answer = min(self.longest_run, affordable) if sends_several else 1
        if habits.is_steady or self.relapses:
            return max(1, per_answer)
        # Two exchanges in flight at once, as when both bots answer a person, look like a feed that posts
        # at random. Messages that crossed ours hint at that, and each check waits for one more.
        return max(per_answer, min(1 + max(self.longest_run > 1, self.checks), _MAX_IN_FLIGHT))

    def patience(self, habits: Habits, *, has_company: bool) -> float:
        """How long after a post of ours an answer to it may still come."""
        if self.doubt > 0:
            return _DOUBTED_PATIENCE_SECONDS[self.doubt - 1]
        if habits.is_steady:
            return min(PATIENCE_SECONDS, 1.25 * habits.longest)
        # Alone, its only answer on the way was the one withheld. Bots stopped together each owe several.
        return habits.slowest_answer if has_company else PATIENCE_SECONDS

    def grant(self, habits: Habits, gap: float, wording: int, *, is_free_text: bool) -> None:
        if self.was_proved:
            soonest = gap / 3
            if not self.is_feed:
                habits.forget_pace()
        elif habits.kept_its_ways(gap, None if is_free_text else wording):
            soonest = habits.mean / _CHANCE_GAP
            wording = ANY_WORDING if is_free_text else wording
        else:
            # It posts on a timer, and what came before were its answers to us: draw the line between them.
            soonest = min(gap / 2, math.sqrt(gap * max(habits.longest, 1.0)))
            habits.forget_pace()
            habits.wording = 0
        habits.learn(gap, wording)
        habits.soonest = min(habits.soonest, soonest)
        if not self.was_proved:
            self.proved_pace = habits.mean
        self.is_feed = self.was_proved = True
        self.renew()

    def renew(self) -> None:
        self.credit = _PROVED_CREDIT * (2 if self.checks else 1)
        self.heard = self.answers = 0

    def vouch(self, *, during_check: bool) -> None:
        """A person is here, which is as good as a check."""
        self.relapses = 0
        if during_check and self.checks:
            self.is_feed = self.was_proved = True
        if self.is_feed:
            self.credit = max(self.credit, _PROVED_CREDIT)

    def note_own_post(self, habits: Habits) -> None:
        if habits.is_irregular:
            habits.soonest = min(habits.soonest, habits.mean / _CHANCE_GAP)
        if self.heard % _SETTLED_MESSAGES == _SETTLED_MESSAGES - 1 and 2 * habits.recent >= self.proved_pace:
            self.doubt = max(-1, self.doubt - 1)

    def relapse(self, habits: Habits, wording: int) -> None:
        self.relapses += 1
        # It stays trusted only if its own posts can be told from its answers.
        if not habits.is_steady and habits.sounds_usual(wording):
            self.is_feed = False
            self._doubt_if_multiplied(habits.recent)

    def suspect_multiplying(self) -> None:
        """Traffic that multiplies leaves many answers on their way, which would pass for a feed."""
        if self.doubt >= 0:
            self.doubt = max(self.doubt, 1)
            self.heard = self.answers = 0
            self.is_feed = self.is_feed and not self.relapses

    def expire(self, habits: Habits) -> None:
        self._doubt_if_multiplied(habits.mean)
        self.checks += self.was_proved
        self.is_feed = self.was_proved = False
        self.relapses = 0

    def _doubt_if_multiplied(self, pace: float) -> None:
        if 2 * pace < self.proved_pace:
            self.doubt = min(self.doubt + 1, len(_DOUBTED_PATIENCE_SECONDS))
