"""Gathers suppressed messages into loops, so that each is told once however many bots and stops it has."""

from __future__ import annotations

from array import array

from loopfuse.cli.replay.causes import DOUBTFUL, FOLLOW_UP
from loopfuse.cli.replay.findings import Loop
from loopfuse.cli.replay.history import History
from loopfuse.core.verdict import Reason

# An exchange is over after this many of its gaps, and at least this long.
_QUIET_GAPS, _QUIET_SECONDS = 10, 600.0
# Until a person speaks the stop would stand, so a timer that restarts the same bots restarts the same loop.
_RESTART_SECONDS = 3 * 3600.0


def quiet_after(gap: float) -> float:
    return max(_QUIET_SECONDS, _QUIET_GAPS * gap)


class Loops:
    def __init__(self, history: History, causes: bytearray, answered: array[int]) -> None:
        """`answered` gives the message that each one answers, or -1."""
        self._history, self._causes, self._answered = history, causes, answered
        self._is_member = bytearray(len(causes))
        self._all: dict[Loop, None] = {}
        self._of_bot: dict[str, Loop] = {}

    def found(self) -> list[Loop]:
        return list(self._all)

    def is_running(self, sender: str, receiver: str, at: float) -> bool:
        loop = self._of_bot.get(sender)
        return loop is not None and receiver in loop.bots and at - loop.end <= _QUIET_SECONDS

    def suppress(self, message: int, receiver: str, rule: Reason, last_person: int) -> None:
        history = self._history
        if self._is_member[message]:
            self._of_bot[history.senders[message]].suppressed += 1
            return
        at = history.times[message]
        loop = Loop(history.place, rule, at, at, suppressed=1)
        self._all[loop] = None
        chain = self._chain_to(message)
        loop.could_be_feed = 3 * sum(self._causes[link] == DOUBTFUL for link in chain) > len(chain)
        loop.bots[receiver] = 0
        for link in chain:
            self._include(loop, link)
        start = history.times[chain[-1]]
        person_at = history.times[last_person] if last_person >= 0 else 0.0
        for bot in list(loop.bots):
            if (earlier := self._of_bot.get(bot)) is not None and earlier is not loop:
                is_restart = person_at < earlier.end and loop.bots.keys() <= earlier.bots.keys()
                if start - earlier.end <= (_RESTART_SECONDS if is_restart else _QUIET_SECONDS):
                    loop = self._merged(earlier, loop)
            self._of_bot[bot] = loop

    def save(self, message: int, cause: int) -> None:
        """The message follows from a suppressed one, so it would not have been posted."""
        sender = self._history.senders[message]
        loop = self._of_bot[self._history.senders[cause]]
        if (own := self._of_bot.get(sender)) is not loop:
            if own is not None and self._history.times[message] - own.end <= _QUIET_SECONDS:
                loop = self._merged(own, loop)
            self._of_bot[sender] = loop
        loop.saved += 1
        self._include(loop, message)

    def _chain_to(self, message: int) -> list[int]:
        """Back from a message to where its exchange began, or to a part that is already known."""
        times, chain, longest = self._history.times, [message], 0.0
        while (cause := self._answered[message]) >= 0 and not self._is_member[cause]:
            gap = times[message] - times[cause]
            if len(chain) > 2 and gap > quiet_after(longest):
                break
            chain.append(cause)
            message, longest = cause, max(gap, longest)
        # A feed that set it off is no part of it.
        senders = self._history.senders
        if self._causes[message] >= FOLLOW_UP and senders[message] not in map(
            senders.__getitem__, chain[:-1]
        ):
            del chain[max(1, len(chain) - 1) :]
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
