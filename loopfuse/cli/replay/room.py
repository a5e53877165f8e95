"""Plays one room's history to the guard of each bot in it.

A message that may answer another bot is checked in a dry run, and the replies to it stay in the history:
otherwise the recorded loop would carry on through our silence, and so prove itself a feed. A feed's message is
checked for real, and what answered a suppressed one is left out, so that the feed can give its proof.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable

from loopfuse.cli.replay.answers import Answers
from loopfuse.cli.replay.causes import FOLLOW_UP, find_causes
from loopfuse.cli.replay.findings import Feed, Findings
from loopfuse.cli.replay.history import History
from loopfuse.cli.replay.loops import Loops, quiet_after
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
_SAME_TURN_SECONDS = 600.0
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
        self._fates = bytearray(count)
        self._left = bytearray(count)  # of a withheld one: how much more may follow from it
        self._is_met = bytearray(count)
        self._loops = Loops(history, self._causes, self._answered)
        self._feeds: dict[str, Feed] = {}
        self._peaks: Peaks = {}
        self._clock = Clock()
        self._seats: dict[str, Seat] = {}
        self._account_guards: dict[str, Guard] = {}
        self._last_post: dict[str, int] = {}
        self._partners: dict[str, tuple[Seat, bool]] = {}  # who answered it last, and whether twice in a row
        self._stops: dict[tuple[str, str], float] = {}  # by sender and receiver: when the loop is over

    def run(self, played: Callable[[int], None]) -> None:
        history, last_person, posts_left = self._history, self._answers.last_person, self._posts.copy()
        for message, is_bot in enumerate(history.is_bot):
            if is_bot:
                sender = history.senders[message]
                self._post(message, sender)
                posts_left[sender] -= 1
                if not posts_left[sender]:
                    self._seats.pop(sender, None)
            else:
                last_person[history.threads[message]] = message
            if not message % _PROGRESS_MESSAGES:
                played(message)

        loops, findings = self._loops.found(), self._findings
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
        if seat is not None and self._fates[post] != _WITHHELD:
            seat.hear_people(post, self._answers.last_person)
            seat.post(post, (self._turns[post] + 1) // 2)
        # The last message of an exchange has no answer to show who met it.
        partner, is_steady = self._partners.get(sender, (None, False))
        if partner is not None and is_steady and self._turns[post] > 1 and self._causes[post] < FOLLOW_UP:
            self._meet(post, partner)

    def _partner(self, message: int, seat: Seat) -> None:
        sender = self._history.senders[message]
        last = self._partners.get(sender)
        if sender in self._seats:
            self._partners[sender] = seat, last is not None and last[0] is seat

    def _trace(self, post: int, sender: str, answers: list[int]) -> None:
        """Link a post to the message that drew it, whose fate it shares."""
        history, fates = self._history, self._fates
        if len(answers) == 1:
            cause, step = answers[0], 1
        elif answers:
            cause, step = max(answers, key=self._rank), 1
        else:
            # A later part of its last answer, unless it posts of its own accord.
            cause, step = self._last_post.get(sender, -1), 0
            if cause < 0 or self._causes[post] > FOLLOW_UP or not self._depths[cause]:
                return
            if history.times[post] - history.times[cause] > _SAME_TURN_SECONDS:
                return
        self._depths[post] = self._depths[cause] + step
        if self._answers.last_person.get(history.threads[post], -1) > cause:
            return
        self._answered[post], self._turns[post] = cause, self._turns[cause] + step
        if fates[cause] == _STOPPED and (step or fates[self._answered[cause]] == _STOPPED):
            fates[post] = _STOPPED
            self._loops.save(post, cause)
        elif fates[cause] == _WITHHELD and self._left[cause]:
            fates[post], self._left[post] = _WITHHELD, self._left[cause] - 1

    def _rank(self, message: int) -> tuple[bool, bool, bool, int]:
        """A post that may answer several is put down to a loop first, and to a withheld message last."""
        fate = self._fates[message]
        return fate == _STOPPED, fate != _WITHHELD, self._causes[message] < FOLLOW_UP, message

    def _meet(self, message: int, seat: Seat) -> None:
        self._is_met[message] = True
        if self._fates[message] == _WITHHELD:
            return
        history = self._history
        sender, at, thread = history.senders[message], history.times[message], history.threads[message]
        pair = sender, seat.bot
        if at > self._stops.get(pair, at):
            # For real the silence would have ended the stop at this message, which a dry run cannot.
            del self._stops[pair]
            seat.release(sender)
        seat.hear_people(message, self._answers.last_person)
        may_loop = self._fates[message] == _STOPPED or (
            self._causes[message] < FOLLOW_UP
            and (self._depths[message] > 1 or self._loops.is_running(sender, seat.bot, at))
        )
        verdict = seat.check(message, dry_run=may_loop)
        reason = verdict.reason
        if verdict.allowed and not verdict.dry_run:
            if reason is Reason.GUARD_FAULT:
                self._findings.warn("the guard failed on some messages and let them through; see the log")
        elif reason is not Reason.NOTICE:
            self._findings.suppressed += 1
            if may_loop:
                self._stop(message, seat, reason, thread)
            else:
                self._withhold(message, seat, reason)

    def _stop(self, message: int, seat: Seat, reason: Reason, thread: str | None) -> None:
        times, cause = self._history.times, self._answered[message]
        self._fates[message] = _STOPPED
        self._loops.suppress(message, seat.bot, reason, self._answers.last_person.get(thread, -1))
        earlier = cause if cause < 0 or self._answered[cause] < 0 else self._answered[cause]
        gap = times[message] - times[earlier] if earlier >= 0 else 0.0
        pair = self._history.senders[message], seat.bot
        self._stops[pair] = max(times[message] + quiet_after(gap), self._stops.get(pair, 0.0))

    def _withhold(self, message: int, seat: Seat, reason: Reason) -> None:
        self._fates[message] = _WITHHELD
        self._left[message] = _FOLLOWING_A_CHECK if reason is Reason.FEED_CHECK else _FOLLOWING
        sender = self._history.senders[message]
        if (feed := self._feeds.get(sender)) is None:
            feed = self._feeds[sender] = Feed(self._history.place, sender, self._posts[sender])
        feed.receivers[seat.bot] = None
        feed.withheld[reason] += 1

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
