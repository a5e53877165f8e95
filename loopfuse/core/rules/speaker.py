"""One bot's standing in one thread: its turns, and whether it is stopped.

A turn is counted when we answer, so a bot that never replies stops nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from loopfuse.core.policy import Limits
from loopfuse.core.rules.habits import SLOWEST_ANSWER_SECONDS, Habits
from loopfuse.core.rules.novelty import News
from loopfuse.core.rules.thread import Thread
from loopfuse.core.rules.trust import PATIENCE_SECONDS, Trust
from loopfuse.core.verdict import Reason

# What a sender that ran out of turns gets when it speaks unprompted: enough for a short job.
_TURNS_AFTER_A_STOP = 3
# Delivering what was withheld starts one more round, so a sender that keeps relapsing loses that.
_MAX_RELAPSES = 3
_LATE_POST_SECONDS = 120.0


def limit_of(rule: Reason, limits: Limits) -> int | None:
    """None if the rule is off. A feed is checked on behalf of whichever rule is on."""
    if rule is Reason.FEED_CHECK:
        return limits.max_bot_turns or limits.max_stale_turns
    return limits.max_stale_turns if rule is Reason.STALE_TURNS else limits.max_bot_turns


@dataclass(slots=True)
class Message:
    at: float  # the platform's time
    arrived: float  # the guard's
    news: News
    wording: int


@dataclass(slots=True, eq=False)
class Speaker:
    # Of its last message, because one Speaker can stand for many senders and threads.
    sender: str
    place: str | None = None

    turns: int = 0
    slight: int = 0  # those of them that said less than a new sentence
    carried: int = 0  # of a stand-in: the later turns of the exchanges that it saw begin, back to back
    stale: int = 0
    stop: Reason | None = None
    stopped_at: float = 0.0
    answered_at: float = 0.0
    debt: int = 0  # our posts in the thread that it has not matched with a message
    owed: bool = False  # a message was withheld that has not been asked for since
    habits: Habits = field(default_factory=Habits)
    trust: Trust = field(default_factory=Trust)

    # Its last message.
    at: float = 0.0
    arrived: float | None = None
    mark: bytes | None = None
    added: str = ""  # checksums of phrases that it was the first to say, for judging an edit
    news: News = News.NONE
    refusal: Reason | None = None
    edited_at: int | None = None  # the thread's count of our posts at its last edit
    answered_edits: int = 0
    in_backlog: bool = False
    was_cut: bool = False  # the pair window has suppressed one since

    # The turn that the last message belongs to.
    run: int = 0  # its messages, not counting parts
    earlier_news: News = News.NONE  # the most that any earlier one said
    is_open: bool = False  # it passed, and we have not answered yet
    answered: bool = False
    counts: bool = False  # an answer makes it a turn
    was_stale: bool = False  # the turn before it

    # What it last posted of its own accord.
    was_own: bool = False  # that is its last message
    own_at: float = 0.0
    own_wording: int = 0
    retries: int = 0  # times in a row that those same words restarted a stopped loop

    def judge(self, message: Message, thread: Thread, limits: Limits, thread_rule: Reason | None) -> Reason:
        """FEED or WITHIN_LIMITS to allow, else the rule. `thread_rule` is one that its thread has reached."""
        gap = message.at - self.at
        self.debt -= self.debt > 0
        if self.stop is not None and limit_of(self.stop, limits) is None:
            self.lift()
        if self._continues(message, gap, thread):
            self.earlier_news = max(self.earlier_news, self.news)
            reason = self.refusal or Reason.WITHIN_LIMITS
        else:
            self._begin_message(thread)
            if self.stop is None:
                reason = self._judge_running(message, gap, thread, limits, thread_rule)
            else:
                reason = self._judge_stopped(message, gap, thread, limits, self.stop)
            self.is_open = reason is Reason.WITHIN_LIMITS or reason is Reason.FEED
            self.refusal = None if self.is_open else reason
        self.at, self.arrived, self.news = message.at, message.arrived, message.news
        self.was_cut = False
        self.edited_at, self.answered_edits = None, 0
        return reason

    def follow(self, stand_in: Speaker) -> None:
        """Start from a first message that was judged as `stand_in`'s."""
        self.at, self.arrived, self.news = stand_in.at, stand_in.arrived, stand_in.news
        self.place, self.mark, self.added = stand_in.place, stand_in.mark, stand_in.added
        self.refusal, self.is_open, self.counts = stand_in.refusal, stand_in.is_open, stand_in.counts
        self.owed = stand_in.refusal is not None
        self.trust.heard = self.run = 1

    def succeed(self, previous: Speaker, thread: Thread, at: float, *, overlapped: bool) -> None:
        """As a stand-in, take in what became of the last exchange that began here."""
        later_turns = max(0, previous.turns - 1)
        if overlapped or previous.stop or previous.habits.has_ended(at - previous.at):
            self.carried = 0
        elif previous.stale < later_turns - 1 or (later_turns and not previous.says_nothing_new(thread)):
            self.carried += later_turns
        else:
            self.carried += later_turns
            self.stale += later_turns
            return
        # A sender that does something in its threads is not repeating itself, however alike they begin.
        self.earlier_news = News.MUCH

    def answer(self, at: float) -> None:
        self.is_open, self.answered, self.answered_at = False, True, at
        self.turns += self.counts
        self.trust.answers += 1
        self.trust.credit -= self.was_own

    def says_nothing_new(self, thread: Thread) -> bool:
        """Of its latest turn. Once both sides repeat themselves, a few new words are not enough."""
        news = max(self.earlier_news, self.news)
        return not news or (self.was_stale and thread.we_repeated and news is News.LITTLE)

    @property
    def says_little(self) -> bool:
        return 2 * self.slight > self.turns

    def halt(self, rule: Reason, at: float, wording: int, *, withheld: int = 1) -> Reason:
        self.stop, self.stopped_at, self.run = rule, at, withheld
        self.is_open = self.was_own = False
        if rule is Reason.FEED_CHECK:
            self.trust.expire(self.habits)
        elif self.trust.was_proved:
            self.trust.relapse(self.habits, wording)
        elif rule is Reason.BOT_TURNS and self.habits.is_speeding_up:
            self.trust.suspect_multiplying()
        return rule

    def note_cut(self) -> None:
        self.was_cut = True
        self.debt -= self.debt > 0
        self.trust.suspect_multiplying()

    def is_worth_keeping(self, wording: int) -> bool:
        """Whether a suppressed message may be a feed's own post, rather than a known answer to us."""
        relapses = self.trust.relapses
        return not relapses or (relapses < _MAX_RELAPSES and self.habits.sounds_usual(wording))

    def lift(self) -> None:
        """A person spoke, or an operator released it. What is known of a feed is kept."""
        self.trust.vouch(during_check=self.stop is Reason.FEED_CHECK)
        self._start_afresh()
        self.run = self.answered_edits = 0

    def _start_afresh(self) -> None:
        self.stop = self.refusal = None
        self.turns = self.slight = self.carried = self.stale = self.retries = 0
        self.counts = self.was_stale = False

    def _continues(self, message: Message, gap: float, thread: Thread) -> bool:
        if self.arrived is None:
            return False
        # A backlog comes faster than it was written, and does not wait for our answers.
        self.in_backlog = gap > 2 * (message.arrived - self.arrived) + 1 and (
            message.at < thread.posted_at if thread.post_was_dated else self.in_backlog or not self.answered
        )
        return (self.in_backlog and self.refusal is None) or self.habits.is_part(
            gap, answered=self.answered, is_news=bool(message.news)
        )

    def _begin_message(self, thread: Thread) -> None:
        self.trust.heard += 1
        if not self.answered:
            self.run += 1
            self.earlier_news = max(self.earlier_news, self.news) if self.is_open else News.NONE
            return
        # Only now is the answered turn judged, because edits could change it until now.
        if self.counts:
            self.slight += self.news is not News.MUCH
            self.was_stale = self.says_nothing_new(thread)
            self.stale = self.stale + 1 if self.was_stale else 0
        if self.stop is None and self.run > self.trust.longest_run:
            self.trust.longest_run = self.run
        self.run, self.answered, self.earlier_news = 1, False, News.NONE

    def _judge_running(
        self, message: Message, gap: float, thread: Thread, limits: Limits, thread_rule: Reason | None
    ) -> Reason:
        habits, trust = self.habits, self.trust
        is_own = trust.is_feed and (
            habits.is_usual(gap, message.wording) or habits.is_on_schedule(message.at - self.own_at)
        )
        # An opener that drew no exchange shows that the sender has only slowed down.
        was_cut_short = self.was_cut or self.refusal or (self.was_own and not trust.is_feed)
        # A message that we did not answer may be a status line, with the sender's real answer still to come.
        may_be_working = self.is_open and self.turns and gap <= SLOWEST_ANSWER_SECONDS
        if is_own or (habits.has_ended(gap) and not was_cut_short and not may_be_working):
            if trust.credit <= 0:
                return self.halt(Reason.FEED_CHECK, message.at, message.wording)
            if not is_own:
                return self._pass_opener(thread, Reason.WITHIN_LIMITS)
            if not habits.is_steady:
                habits.learn(gap, message.wording)
            return self._pass_own(message)

        if self.arrived is not None and not trust.is_feed:
            habits.learn(gap, message.wording)
        self.news = message.news
        if (rule := self._rule_reached(thread, limits, thread_rule)) is not None:
            return self.halt(rule, message.at, message.wording)
        self.was_own, self.counts = False, True
        # A stop that was lifted before the sender could prove a feed still owes it what was withheld.
        if self.owed and thread.posted_at <= max(self.at, message.at - PATIENCE_SECONDS):
            return Reason.FEED
        return Reason.WITHIN_LIMITS

    def _rule_reached(self, thread: Thread, limits: Limits, thread_rule: Reason | None) -> Reason | None:
        if thread_rule is Reason.BOT_TURNS or (
            limits.max_bot_turns and self.turns + self.carried >= limits.max_bot_turns
        ):
            return Reason.BOT_TURNS
        most = limits.max_stale_turns
        is_due = most and self.stale and (self.stale >= most or thread_rule is Reason.STALE_TURNS)
        return Reason.STALE_TURNS if is_due and self.says_nothing_new(thread) else None

    def _judge_stopped(
        self, message: Message, gap: float, thread: Thread, limits: Limits, stop: Reason
    ) -> Reason:
        habits, trust = self.habits, self.trust
        if trust.is_feed and habits.is_usual(message.at - self.own_at, message.wording):
            if trust.credit <= 0:
                return self.halt(Reason.FEED_CHECK, message.at, message.wording)
        elif not self._is_unprompted(message, thread, limits):
            self.was_own = False
            return stop
        elif stop is Reason.FEED_CHECK and habits.has_ended(gap):
            trust.renew()
            return self._pass_opener(thread, Reason.FEED)
        else:
            is_free_text = stop is not Reason.STALE_TURNS and message.news is News.MUCH
            trust.grant(habits, gap, message.wording, is_free_text=is_free_text)
            self.run = 1
            if not trust.relapses:
                self.stop, self.stale, self.carried, self.was_stale = None, 0, 0, False
                self.turns = max(0, min(self.turns, (limits.max_bot_turns or 0) - _TURNS_AFTER_A_STOP))
                self.was_own, self.counts = True, False
                self.own_at, self.own_wording = message.at, message.wording
                return Reason.FEED

        # After a relapse the stop stands for its answers, and only its own posts pass.
        self.retries = self.retries + 1 if message.wording == self.own_wording else 0
        if limits.max_bot_turns and self.retries >= limits.max_bot_turns:
            self.was_own = False
            return stop
        return self._pass_own(message)

    def _is_unprompted(self, message: Message, thread: Thread, limits: Limits) -> bool:
        """Whether no post of ours can explain this message."""
        if self.run <= self.trust.late_answers(self.run, self.habits):
            return False
        habits = self.habits
        # A post that seems to answer nobody may be a late answer, but only for so long. In a dry run we
        # never stop answering.
        cutoff = math.inf if limits.dry_run else max(self.stopped_at, thread.answered_at) + _LATE_POST_SECONDS
        posted_at, stray_post_at = min(thread.posted_at, cutoff), min(thread.stray_post_at, cutoff)
        if self._ignores_other_posts(message, thread):
            silent_for = message.at - max(self.answered_at, stray_post_at)
            return silent_for >= self.trust.patience(habits, has_company=False)
        if posted_at <= self.at:
            since = self.stopped_at - habits.slowest_answer
            has_company = any(
                s.stop and s.stopped_at >= since and s is not self for s in thread.speakers.values()
            )
            return message.at - posted_at >= self.trust.patience(habits, has_company=has_company)
        kept_time = habits.is_clockwork(message.at - self.stopped_at, max(1, self.run - 1))
        return kept_time and stray_post_at <= self.at

    def _ignores_other_posts(self, message: Message, thread: Thread) -> bool:
        """Whether our answers to others are known to draw nothing from it, and so explain nothing."""
        still_due = sum(at > message.at - self.habits.slowest_answer for at in thread.post_times)
        return still_due < len(thread.post_times) and self.debt > still_due

    def _pass_own(self, message: Message) -> Reason:
        # Of a sender known to answer us, it takes two in a row to show that no exchange is running.
        if self.was_own or not self.trust.relapses:
            self._start_afresh()
        self.trust.note_own_post(self.habits)
        self.was_own, self.counts = True, False
        self.own_at, self.own_wording = message.at, message.wording
        return Reason.FEED

    def _pass_opener(self, thread: Thread, reason: Reason) -> Reason:
        """The last exchange ended by itself, so this one is judged on its own."""
        self._start_afresh()
        thread.start_afresh()
        self.was_own = self.counts = True
        self.earlier_news = News.MUCH
        return reason
