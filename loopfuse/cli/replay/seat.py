"""One bot's guard in one room, and the nearest that others came to its limits."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from loopfuse.cli.replay.findings import Near
from loopfuse.cli.replay.history import History
from loopfuse.core.facts import Facts
from loopfuse.core.guard import Guard
from loopfuse.core.verdict import Reason, Verdict

Peaks = dict[tuple[str, str, Reason], Near]  # by sender, receiver and rule


class Clock:
    """The history's time."""

    now = 0.0

    def __call__(self) -> float:
        return self.now


class Seat:
    def __init__(
        self, history: History, bot: str, account: str, guard: Guard, clock: Clock, peaks: Peaks
    ) -> None:
        self.bot = bot
        self.last_stopped: int | None = None  # the last message of a loop that it suppressed
        self.turn_stop: Reason | None = None  # the rule, while that is one with no cooldown
        self._history, self._guard, self._clock, self._peaks = history, guard, clock, peaks
        self._account = account
        limits = guard.config.limits(self._facts(0))
        self._window = limits.window_seconds
        self._thread: str | None = None  # of the last message that it met or posted
        self._heard: dict[str | None, int] = {}  # the last person's message in each thread
        self._turn_limit = limits.max_bot_turns or limits.max_stale_turns or 0
        self._recent: deque[float] = deque(maxlen=limits.max_events_per_window)
        self._most_recent = self._most_turns = 1

    def check(self, message: int, *, dry_run: bool) -> Verdict:
        verdict = self._guard.check(self._facts(message), dry_run=dry_run)
        recent, now = self._recent, self._history.times[message]
        recent.append(now)
        while recent[0] <= now - self._window:
            recent.popleft()
        if len(recent) > self._most_recent:
            self._most_recent = len(recent)
            self._note_peaks()
        return verdict

    def post(self, message: int, turns: int) -> None:
        """`turns` is no less than the guard's count, and says when that may be at a new high."""
        self._guard.observe(self._facts(message))
        if self._most_turns < turns <= 2 * self._turn_limit:
            self._most_turns = turns
            self._note_peaks()

    def hear_people(self, message: int, last_person: Mapping[str | None, int]) -> None:
        """Catch up on people before a message: the last to speak in its thread, and where the bot was before.

        Telling every bot of every person as they speak would cost their product.
        """
        history = self._history
        here = history.threads[message]
        for thread in (here,) if here == self._thread else (self._thread, here):
            person = last_person.get(thread)
            if person is None and thread is not None:
                person = history.roots.get(thread)
            if person is not None and self._heard.get(thread, -1) < person < message:
                self._heard[thread] = person
                if not history.is_bot[person]:
                    facts = self._facts(person)
                    facts.thread = thread
                    self._guard.check(facts)
        self._thread = here

    def release(self) -> None:
        self._guard.release(bot=self.bot)
        self.last_stopped = self.turn_stop = None

    def _facts(self, message: int) -> Facts:
        history = self._history
        channel, conversation = history.place
        self._clock.now = at = history.times[message]
        # With no id, since copies and edits are already folded into their message.
        return Facts(
            channel,
            self._account,
            conversation,
            history.senders[message],
            self.bot,
            history.is_bot[message] == 1,
            None,
            history.texts[message],
            history.threads[message],
            False,
            at,
            history.parent,
            history.is_direct,
        )

    def _note_peaks(self) -> None:
        # The guard's own figures, asked for only at a new high because a listing costs several messages.
        for exchange in self._guard.status().running:
            if self.bot in exchange.bots and (
                exchange.reason is Reason.PAIR_WINDOW or exchange.bots[1] == self.bot
            ):
                sender = exchange.bots[exchange.bots[0] == self.bot]
                peak = self._peaks.get(key := (sender, self.bot, exchange.reason))
                if exchange.used > (peak.used if peak else 1):
                    self._peaks[key] = Near(
                        self._history.place,
                        exchange.thread,
                        *key,
                        exchange.used,
                        exchange.limit,
                        self._clock.now,
                    )
