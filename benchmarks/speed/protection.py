"""What protect() adds to a person's message."""

import asyncio
import random
import statistics
import time

from benchmarks.arena.texts import prose
from benchmarks.speed.libraries import LIBRARIES
from benchmarks.speed.timing import report
from loopfuse import protect

MESSAGES, ROUNDS = 200, 60


async def microseconds_each(event, deliver):
    text = prose(random.Random(1))
    events = [event(2, next(text)[:200]) for _ in range(MESSAGES)]
    began = time.process_time()
    for one in events:
        await deliver(one)
    return (time.process_time() - began) / MESSAGES * 1e6


def own_cost(library):
    async def measure():
        _, *feed = library()
        return statistics.median([await microseconds_each(*feed) for _ in range(10)])

    return asyncio.run(measure())


async def compare(library):
    bots = {name: library() for name in ("alone", "protected", "after an exchange of bots there")}
    protect(bots["protected"][0])
    bot, event, deliver = bots["after an exchange of bots there"]
    guard = protect(bot)
    for sender in (1, 0, 1, 0):
        await deliver(event(sender, "Hello"))
    assert guard.status().running
    rounds = [[await microseconds_each(*feed) for _, *feed in bots.values()] for _ in range(ROUNDS)]
    return dict(zip(bots, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def speed():
    for name, library in LIBRARIES.items():
        report(name, asyncio.run(compare(library)), "µs")
