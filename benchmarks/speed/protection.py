"""What protect() adds to a person's message."""

import asyncio
import random
import statistics
import time

from benchmarks.arena.texts import prose
from benchmarks.redis_server import RedisServer
from benchmarks.speed.libraries import LIBRARIES
from benchmarks.speed.timing import report
from loopfuse import protect

MESSAGES, ROUNDS = 200, 60


async def microseconds_each(event, deliver, shared=None):
    text = prose(random.Random(1))
    events = [event(2, next(text)[:200]) for _ in range(MESSAGES)]
    began = time.process_time()
    for one in events:
        await deliver(one)
    if shared is not None:
        shared._store.flush()  # its thread's work is part of the cost
    return (time.process_time() - began) / MESSAGES * 1e6


def own_cost(library):
    async def measure():
        _, *feed = library()
        return statistics.median([await microseconds_each(*feed) for _ in range(10)])

    return asyncio.run(measure())


async def compare(library, url):
    bots = {
        name: library() for name in ("alone", "protected", "among bots", "just after a bot", "with a store")
    }
    protect(bots["protected"][0])
    shared = protect(bots["with a store"][0], {"store": {"url": url}})
    bot, event, deliver = bots["among bots"]
    guard = protect(bot)
    for sender in (1, 0, 1, 0):
        await deliver(event(sender, "Hello"))
    # Only the first person to speak after a bot is read. Listing a bot makes that happen to every message.
    bot, event, deliver = bots["just after a bot"]
    protect(bot, {"channels": {"defaults": {"bots": ["1"]}}})
    for sender in (1, 0, 1, 0):
        await deliver(event(sender, "Hello"))
    assert guard.status().running
    rounds = [[await microseconds_each(*feed, shared) for _, *feed in bots.values()] for _ in range(ROUNDS)]
    shared.close()
    return dict(zip(bots, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def speed():
    with RedisServer() as server:
        for name, library in LIBRARIES.items():
            report(name, asyncio.run(compare(library, server.url)), "µs")
