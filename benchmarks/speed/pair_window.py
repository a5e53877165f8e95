"""Guard.check with the pair window alone, beside general limiters and another loop guard."""

import gc
import random
import time
import tracemalloc
from functools import partial

import limits
import throttled
from praisonaiagents.bots.silence import BotLoopGuard

from benchmarks.speed.timing import report, side_by_side
from loopfuse import Facts, Guard

# A room with its own entry, so that every level is looked up.
CONFIG = {
    "channels": {
        "defaults": {"botLoopProtection": {"maxBotTurns": False, "maxStaleTurns": False}},
        "discord": {"guilds": {"1": {"channels": {"7": {"botLoopProtection": {"cooldownSeconds": 90}}}}}},
    }
}
EVENTS_PER_PAIR = 10
TIMED_CALLS = 30_000


# Each takes messages and returns how many passed. All read the real clock, and make their key on each call.
def loopfuse():
    check = Guard(CONFIG).check
    return lambda messages: sum([check(m).allowed for m in messages])


def limits_moving_window():
    hit = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage()).hit
    rate = limits.parse("20/minute")
    return lambda messages: sum([hit(rate, m.conversation, m.sender, m.receiver) for m in messages])


def throttled_py():
    store = throttled.MemoryStore(options={"MAX_SIZE": 1_000_000})
    limit = throttled.Throttled(using="sliding_window", quota=throttled.per_min(20), store=store).limit
    return lambda messages: sum(
        [not limit(f"{m.conversation}:{m.sender}:{m.receiver}").limited for m in messages]
    )


def bot_loop_guard():
    observe = BotLoopGuard().observe
    return lambda messages: sum([observe(self_bot_id=m.receiver, sender_bot_id=m.sender) for m in messages])


def one_message_per_pair(pairs, turn, *, with_ids):
    numbers = random.Random(turn).sample(range(10**17, 10**17 + pairs), pairs)
    return [
        Facts(
            "discord",
            "default",
            f"9{n}",
            f"8{n}",
            "42",
            True,
            id=f"{turn}{n}" if with_ids else None,
            parent="1",
        )
        for n in numbers
    ]


def measure(make, warm_up, timed):
    spent = calls = 0
    while calls < TIMED_CALLS:
        run = make()
        run(warm_up)
        began = time.process_time()
        passed = run(timed)
        spent += time.process_time() - began
        assert passed == len(timed)
        calls += passed
    return spent / calls * 1e6


def speed():
    for pairs, turns in ((10, 18), (10_000, 9), (100_000, 2)):
        contenders = {}
        for name, make, with_ids in (
            ("loopfuse", loopfuse, False),
            ("with message ids", loopfuse, True),
            ("throttled-py", throttled_py, False),
            ("BotLoopGuard", bot_loop_guard, False),
            ("limits", limits_moving_window, False),  # last, so that its thread can slow only loopfuse
        ):
            warm_up, *later = (
                one_message_per_pair(pairs, turn, with_ids=with_ids) for turn in range(turns + 1)
            )
            contenders[name] = partial(measure, make, warm_up, [m for turn in later for m in turn])
        report(f"{pairs:,} pairs", side_by_side(contenders, rounds=5), "µs")


def bytes_per_pair(make, pairs=10_000):
    run = make()
    tracemalloc.start()
    # Made inside the trace and dropped, so that the ids that a contender keeps are counted.
    for turn in range(EVENTS_PER_PAIR):
        run(one_message_per_pair(pairs, turn, with_ids=True))
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return size / pairs


def memory():
    sizes = {"limits": bytes_per_pair(limits_moving_window), "loopfuse": bytes_per_pair(loopfuse)}
    report(f"a pair with {EVENTS_PER_PAIR} events", sizes, "bytes")
