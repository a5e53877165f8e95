"""Decisions on a real redis-server on loopback."""

import asyncio
import itertools
import random
import time

import limits
import limits.aio.storage
import limits.aio.strategies

from benchmarks.arena.texts import prose
from benchmarks.redis_server import RedisServer
from benchmarks.speed.pair_window import CONFIG
from benchmarks.speed.timing import report, side_by_side
from loopfuse import Facts, Guard

ROOMS, DECISIONS = 800, 8_000
_rooms = itertools.count()


def messages():
    """Ten to each new room, so that all pass."""
    rooms, text = [str(next(_rooms)) for _ in range(ROOMS)], prose(random.Random(1))
    return [
        Facts("discord", "default", room, "A", "B", True, id=str(n), text=next(text)[:200])
        for n, room in enumerate(rooms * (DECISIONS // ROOMS))
    ]


async def per_second(decide, callers):
    waiting = iter(messages())

    async def caller():
        for facts in waiting:
            assert await decide(facts)

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return DECISIONS / (time.perf_counter() - began)


def of_loopfuse(config, url, callers, guards=1):
    """Two guards take each room's messages in turn, so that each finds its copy out of date every time."""
    sharing = [Guard({**config, "store": {"url": url}}) for _ in range(guards)]

    async def decide(facts):
        guard = sharing[int(facts.id) // ROOMS % guards]
        return await guard.acheck(facts) and guard.store_state == "shared"

    rate = asyncio.run(per_second(decide, callers))
    for guard in sharing:
        guard.close()
    return rate


async def of_limits(url, callers, client):
    storage = limits.aio.storage.RedisStorage(f"async+{url}", implementation=client, max_connections=200)
    hit, rate = limits.aio.strategies.MovingWindowRateLimiter(storage).hit, limits.parse("20/minute")
    return await per_second(lambda m: hit(rate, m.conversation, m.sender, m.receiver), callers)


def speed():
    with RedisServer() as server:

        def afresh(measure):
            return lambda: server.client.flushall() and measure()

        for callers in (100, 1):
            contenders = {
                "limits on redis-py": lambda n=callers: asyncio.run(of_limits(server.url, n, "redispy")),
                "on coredis": lambda n=callers: asyncio.run(of_limits(server.url, n, "coredis")),
                "loopfuse, pair window": lambda n=callers: of_loopfuse(CONFIG, server.url, n),
                "all rules": lambda n=callers: of_loopfuse({}, server.url, n),
                "pair window, always in conflict": lambda n=callers: of_loopfuse(CONFIG, server.url, n, 2),
            }
            results = side_by_side({name: afresh(measure) for name, measure in contenders.items()}, rounds=5)
            report(f"{callers} async callers", results, "/s")


def outage():
    for fault in (RedisServer.kill, RedisServer.stall):
        with RedisServer() as server:
            guard, waits = Guard({"store": {"url": server.url}}), []
            for n, facts in enumerate(messages()):
                if n == 100:
                    fault(server)
                began = time.perf_counter()
                guard.check(facts)
                waits.append(1000 * (time.perf_counter() - began))
            guard.close()
        report(f"after a {fault.__name__}", {"allowed": 250, "longest wait": max(waits[100:])}, "ms")
