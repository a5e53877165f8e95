"""Gathers suppressed messages into loops, so that each is told once however many bots and stops it has."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Collection

from loopfuse.cli.replay.causes import DOUBTFUL, OWN_ACCORD
from loopfuse.cli.replay.findings import Loop
from loopfuse.cli.replay.history import History
from loopfuse.core.verdict import Reason

# An exchange is over after a silence this long, and of this many times its slowest answer.
QUIET_SECONDS, _QUIET_GAPS = 600.0, 10
# Until a person speaks the stop would stand, so a timer that restarts the same bots restarts the same loop.
_RESTART_SECONDS = 3 * 3600.0
# A job begins by itself again and again, and ends by itself within a few messages of where it is stopped.
_JOB_RUNS, _JOB_MESSAGES = 4, 6


def quiet_after(slowest_answer: float) -> float:
    return max(QUIET_SECONDS, _QUIET_GAPS * slowest_answer)


class Loops:
    def __init__(self, history: History, causes: bytearray, answered: array[int]) -> None:
        """`answered` gives the message that each one answers, or -1."""
        self._history, self._causes, self._answered = history, causes, answered
        self._is_member = bytearray(len(causes))
        self._all: dict[Loop, None] = {}
        self._of_bot: dict[str, Loop] = {}

    def found(self) -> tuple[list[Loop], Collection[Loop]]:
        """The loops, and apart from them the runs of jobs."""
        short = [loop for loop in self._all if loop.saved <= _JOB_MESSAGES * loop.openers.total()]
        runs: Counter[str] = Counter()
        for loop in short:
            runs.update(loop.openers)
        jobs = dict.fromkeys(loop for loop in short if any(runs[bot] >= _JOB_RUNS for bot in loop.openers))
        loops, latest = [], dict[frozenset[str], Loop]()
        for loop in sorted(
            (loop for loop in self._all if loop not in jobs), key=lambda loop: loop.stopped_at
        ):
            earlier = latest.get(bots := frozenset(loop.bots))
            if earlier and loop.person_at < earlier.end and loop.start - earlier.end <= _RESTART_SECONDS:
                earlier.absorb(loop)
            else:
                latest[bots] = loop
                loops.append(loop)
        return loops, jobs

    def partners_of(self, bot: str, at: float) -> Collection[str]:
        """The bots of the loop that it is in at this time, if any."""
        loop = self._of_bot.get(bot)
        return loop.bots if loop is not None and at - loop.end <= QUIET_SECONDS else ()

    def suppress(self, message: int, receiver: str, rule: Reason, last_person: int) -> None:
        history = self._history
        sender = history.senders[message]
        if self._is_member[message]:
            self._of_bot[sender].suppressed[sender, receiver] += 1
            return
        at, chain = history.times[message], self._chain_to(message)
        first = chain[-1]
        loop = Loop(history.place, rule, history.times[first], at, at)
        loop.suppressed[sender, receiver] = 1
        self._all[loop] = None
        loop.could_be_feed = 3 * sum(self._causes[link] == DOUBTFUL for link in chain) > len(chain)
        loop.person_at = history.times[last_person] if last_person >= 0 else 0.0
        if self._causes[first] == OWN_ACCORD:
            loop.openers[history.senders[first]] = 1
        loop.bots[receiver] = 0
        for link in chain:
            self._include(loop, link)
        for bot in list(loop.bots):
            earlier = self._of_bot.get(bot, loop)
            if earlier is not loop and history.times[first] - earlier.end <= QUIET_SECONDS:
                loop = self._merged(earlier, loop)
            self._of_bot[bot] = loop

    def save(self, message: int, cause: int) -> None:
        """The message follows from a suppressed one, so it would not have been posted."""
        sender = self._history.senders[message]
        loop = self._of_bot[self._history.senders[cause]]
        if (own := self._of_bot.get(sender)) is not loop:
            if own is not None and self._history.times[message] - own.end <= QUIET_SECONDS:
                loop = self._merged(own, loop)
            self._of_bot[sender] = loop
        loop.saved += 1
        self._include(loop, message)

    def _chain_to(self, message: int) -> list[int]:
        """Back from a message to where its exchange began, or to a part that is already known."""
        times, chain, slowest = self._history.times, [message], 0.0
        while (cause := self._answered[message]) >= 0 and not self._is_member[cause]:
            gap = times[message] - times[cause]
            if len(chain) > 4 and gap > quiet_after(slowest):
                break
            chain.append(cause)
            message, slowest = cause, max(gap, slowest)
        # A feed that set it off is no part of it, nor is the answer to that feed.
        senders = self._history.senders
        posts = Counter(map(senders.__getitem__, chain))
        for _ in range(min(2, len(chain) - 1)):
            if posts[senders[chain[-1]]] == 1:
                chain.pop()
        return chain

    def _include(self, loop: Loop, message: int) -> None:
        history = self._history
        self._is_member[message] = True
        loop.times.append(at := history.times[message])
        loop.bots[history.senders[message]] += 1
        loop.threads[history.threads[message]] = None
        if at > loop.end:
            loop.end = at

    def _merged(self, one: Loop, other: Loop) -> Loop:
        first, later = (one, other) if one.stopped_at <= other.stopped_at else (other, one)
        first.absorb(later)
        del self._all[later]
        for bot in later.bots:
            if self._of_bot.get(bot, later) is later:
                self._of_bot[bot] = first
        return first
