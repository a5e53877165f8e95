"""Plays one room's history to the guard of each bot in it.

A message that may answer another bot is checked in a dry run, and the replies to it stay in the history:
otherwise the recorded loop would carry on through our silence, and so prove itself a feed. A feed's message is
checked for real, and what answered a suppressed one is left out, so that the feed can give its proof.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable
from functools import partial

from loopfuse.cli.replay.answers import Answers
from loopfuse.cli.replay.causes import FOLLOW_UP, find_causes
from loopfuse.cli.replay.findings import Feed, Findings
from loopfuse.cli.replay.history import History
from loopfuse.cli.replay.loops import QUIET_SECONDS, Loops, quiet_after
from loopfuse.cli.replay.seat import Clock, Peaks, Seat
from loopfuse.core.config import Config
from loopfuse.core.guard import Guard
from loopfuse.core.verdict import Reason

# What would have become of a message. Plain numbers, because there is one for every message.
_POSTED = 0
_WITHHELD = 1  # a feed's that the guard suppresses, or what followed from that
_STOPPED = 2  # a loop's that the guard suppresses, or what followed from that

# How much may follow from a feed's withheld message before it is a loop after all. A check of a job
# withholds its whole run.
_FOLLOWING, _FOLLOWING_A_CHECK = 8, 100
_FADING = 0.99  # of the slowest answer, with each one after it
_PROGRESS_MESSAGES = 4096


class RoomReplay:
    def __init__(
        self,
        history: History,
        posts: Counter[str],
        config: Config,
        account_of: Callable[[str], str],
        guarded: str | None,
        findings: Findings,
    ) -> None:
        """`posts` counts each bot's messages. `guarded` is the one bot that has a guard, if not all do."""
        self._history, self._posts, self._config, self._findings = history, posts, config, findings
        self._account_of, self._guarded = account_of, guarded
        count = len(history.times)
        self._causes = find_causes(history)
        self._answers = Answers(history, self._causes)
        self._answered = array("i", [-1]) * count  # the message that each answers, since a person spoke
        self._depths = array("I", [0]) * count  # how many answers lead up to it
        self._turns = array("I", [0]) * count  # and how many of those came since a person spoke
        self._slowest = array("f", [0]) * count  # and about the longest that one of them took
        self._fates = bytearray(count)
        self._left = bytearray(count)  # of a withheld one: how much more may follow from it
        self._is_met = bytearray(count)
        self._loops = Loops(history, self._causes, self._answered)
        self._feeds: dict[str, Feed] = {}
        self._peaks: Peaks = {}
        self._clock = Clock()
        self._seats: dict[str, Seat] = {}
        self._account_guards: dict[str, Guard] = {}
        self._posts_left = posts.copy()
        self._last_post: dict[str, int] = {}
        self._partners: dict[str, tuple[Seat, bool]] = {}  # who answered it last, and whether twice in a row

    def run(self, played: Callable[[int], None]) -> None:
        history, last_person, posts_left = self._history, self._answers.last_person, self._posts_left
        for message, is_bot in enumerate(history.is_bot):
            if is_bot:
                sender = history.senders[message]
                self._post(message, sender)
                posts_left[sender] -= 1
                if not posts_left[sender]:
                    self._seats.pop(sender, None)
                    self._partners.pop(sender, None)
            else:
                last_person[history.threads[message]] = message
            if not message % _PROGRESS_MESSAGES:
                played(message)

        (loops, jobs), findings = self._loops.found(), self._findings
        for job in jobs:
            for pair, count in job.suppressed.items():
                self._count_withheld(*pair, job.rule, count)
        looping = {bot for loop in loops for bot in loop.bots}
        findings.loops += loops
        findings.feeds += self._feeds.values()
        findings.near += (
            peak
            for peak in self._peaks.values()
            if peak.sender not in looping or peak.receiver not in looping
        )

    def _post(self, post: int, sender: str) -> None:
        answers = self._answers.of(post)
        seat = self._seats.get(sender) or (self._seat(sender) if answers else None)
        if seat is not None:
            for message in answers:
                self._partner(message, seat)
                if not self._is_met[message]:
                    self._meet(message, seat)
        self._trace(post, sender, answers)
        self._last_post[sender] = post
        # A loop's posts are heard until this bot's own guard has stopped it too.
        fate = self._fates[post]
        if seat is not None and (fate == _POSTED or (fate == _STOPPED and seat.turn_stop is None)):
            seat.hear_people(post, self._answers.last_person)
            seat.post(post, (self._turns[post] + 1) // 2)
        # The last message of an exchange has no answer to show who met it.
        partner, is_steady = self._partners.get(sender, (None, False))
        if partner is not None and is_steady and self._turns[post] > 1 and self._causes[post] < FOLLOW_UP:
            self._meet(post, partner)

    def _partner(self, message: int, seat: Seat) -> None:
        sender = self._history.senders[message]
        last = self._partners.get(sender)
        if self._posts_left[sender]:
            self._partners[sender] = seat, last is not None and last[0] is seat

    def _trace(self, post: int, sender: str, answers: list[int]) -> None:
        """Link a post to the message that drew it, whose fate it shares."""
        history, fates = self._history, self._fates
        if len(answers) == 1:
            cause, step = answers[0], 1
        elif answers:
            cause, step = max(answers, key=partial(self._rank, post)), 1
        else:
            # A later part of its last answer, unless it posts of its own accord.
            cause, step = self._last_post.get(sender, -1), 0
            if cause < 0 or self._causes[post] > FOLLOW_UP or not self._depths[cause]:
                return
        gap = history.times[post] - history.times[cause]
        if gap > QUIET_SECONDS and (not step or self._is_over(cause, post)):
            return
        if self._depths[cause]:
            self._slowest[post] = max(gap, _FADING * self._slowest[cause])
        self._depths[post] = self._depths[cause] + step
        if self._answers.last_person.get(history.threads[post], -1) > cause:
            return
        self._answered[post], self._turns[post] = cause, self._turns[cause] + step
        if fates[cause] == _STOPPED and (step or fates[self._answered[cause]] == _STOPPED):
            fates[post] = _STOPPED
            self._loops.save(post, cause)
        elif fates[cause] == _WITHHELD and self._left[cause]:
            fates[post], self._left[post] = _WITHHELD, self._left[cause] - 1

    def _is_over(self, message: int, later: int) -> bool:
        """Whether the exchange that led to a message has ended by the time of a later one."""
        silence = self._history.times[later] - self._history.times[message]
        return self._depths[message] > 1 and silence > quiet_after(self._slowest[message])

    def _rank(self, post: int, message: int) -> tuple[int, ...]:
        """A post that may answer several is put down to a loop first, and to a withheld message last."""
        fate = self._fates[message]
        is_live, may_loop = not self._is_over(message, post), self._causes[message] < FOLLOW_UP
        return is_live, fate == _STOPPED, fate != _WITHHELD, may_loop, message

    def _meet(self, message: int, seat: Seat) -> None:
        self._is_met[message] = True
        history, fate = self._history, self._fates[message]
        sender, at = history.senders[message], history.times[message]
        if fate == _WITHHELD:
            return
        if fate == _STOPPED:
            if seat.turn_stop is not None:
                # No person has spoken, so the stop stands. Asked again, a dry run might find a proof.
                self._stop(message, seat, seat.turn_stop)
                return
        elif seat.last_stopped is not None and self._is_over(seat.last_stopped, message):
            # For real the silence would have ended the stop at this message, which a dry run cannot.
            seat.release()

        if self._causes[message] >= FOLLOW_UP and fate != _STOPPED:
            if self._loops.partners_of(seat.bot, at):
                return  # the posts of a loop that would have ended leave a feed no silence for its proof
            may_loop = False
        else:
            is_exchange = fate == _STOPPED or self._depths[message] > 1
            may_loop = is_exchange or sender in self._loops.partners_of(seat.bot, at)
        seat.hear_people(message, self._answers.last_person)
        verdict = seat.check(message, dry_run=may_loop)
        if (verdict.allowed and not verdict.dry_run) or verdict.reason is Reason.NOTICE:
            if may_loop:
                seat.turn_stop = None
            if verdict.reason is Reason.GUARD_FAULT:
                self._findings.warn("the guard failed on some messages and let them through")
        elif may_loop:
            self._stop(message, seat, verdict.reason)
        else:
            self._withhold(message, seat, verdict.reason)

    def _stop(self, message: int, seat: Seat, rule: Reason) -> None:
        self._findings.suppressed += 1
        self._fates[message] = _STOPPED
        last_person = self._answers.last_person.get(self._history.threads[message], -1)
        self._loops.suppress(message, seat.bot, rule, last_person)
        seat.last_stopped, seat.turn_stop = message, None if rule is Reason.PAIR_WINDOW else rule

    def _withhold(self, message: int, seat: Seat, reason: Reason) -> None:
        self._findings.suppressed += 1
        self._fates[message] = _WITHHELD
        self._left[message] = _FOLLOWING_A_CHECK if reason is Reason.FEED_CHECK else _FOLLOWING
        self._count_withheld(self._history.senders[message], seat.bot, reason, 1)

    def _count_withheld(self, sender: str, receiver: str, reason: Reason, count: int) -> None:
        if (feed := self._feeds.get(sender)) is None:
            feed = self._feeds[sender] = Feed(self._history.place, sender, self._posts[sender])
        feed.receivers[receiver] = None
        feed.withheld[reason] += count

    def _seat(self, bot: str) -> Seat | None:
        # One post is no exchange.
        if self._posts[bot] < 2 or self._guarded not in (None, bot):
            return None
        account = self._history.accounts.get(bot)
        # Bots that the export puts in one account share its budgets. Any other has a guard to itself.
        guard = self._account_guards.get(account or "") or Guard(
            self._config, clock=self._clock, use_store=False
        )
        if account:
            self._account_guards[account] = guard
        seat = Seat(self._history, bot, account or self._account_of(bot), guard, self._clock, self._peaks)
        self._seats[bot] = seat
        return seat
