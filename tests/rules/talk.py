"""One guarded bot, and a script of who says what to it."""

import itertools
import random

from benchmarks.arena.texts import prose
from tests.support.messages import Clock, bot, own, person, protection
from tests.support.stores import new_guard


class Talk:
    def __init__(self, **limits):
        self.clock = Clock()
        self.guard = new_guard(protection(**limits), clock=self.clock)
        self.news = prose(random.Random(1)).__next__
        self.ids = map(str, itertools.count())
        self.trips = []
        self.guard.on_trip(self.trips.append)

    def hear(self, text, sender="A", *, after=10, **fields):
        self.clock.advance(after)
        return self.guard.check(bot(sender, **{"id": next(self.ids), "text": text, **fields}))

    def say(self, text, *, after=5, **fields):
        self.clock.advance(after)
        self.guard.observe(own(**{"id": next(self.ids), "text": text, **fields}))

    def person(self, **fields):
        self.guard.observe(person(**{"id": next(self.ids), "text": "Carry on.", **fields}))

    def loop(self, text=None, sender="A", *, most=300, **fields):
        """Answer until the guard says no, and return how many answers that was."""
        for answers in range(most):
            if not self.hear(text or self.news(), sender, **fields).allowed:
                return answers
            self.say(text or self.news(), thread=fields.get("thread"))
        return most
