"""Ten million events over a million conversations, from threads and tasks at once.

python -m benchmarks.soak [events]
"""

import asyncio
import gc
import itertools
import logging
import random
import resource
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.arena.texts import prose
from loopfuse import Facts, Guard, Reason

THREADS, TASKS, COOLDOWNS = 3, 50, 1_000
PAUSE_SECONDS = 0.010
CONFIG = {"channels": {"defaults": {"botLoopProtection": {"cooldownSeconds": 86_400}}}}


class Soak:
    def __init__(self, events):
        self.events, self.conversations = events, events // 10
        self.guard = Guard(CONFIG)
        self.counts, self.megabytes = Counter(), []
        self.longest = {"call": 0.0, "collection": 0.0}
        self._numbers = itertools.count()
        self._texts = [text[:200] for text in itertools.islice(prose(random.Random(1)), 500)]
        self._collecting = threading.local()

    def run(self):
        stopped = [Facts("chat", "default", f"stopped{n}", "A", "us", True) for n in range(COOLDOWNS)]
        for facts in stopped * 21:
            self.guard.check(facts)
        for n in range(4 * COOLDOWNS):  # and as many stops of a turn rule
            self._thank(f"thanked{n % COOLDOWNS}", time.time() - 400 + 10 * (n // COOLDOWNS))
        stops = len(self.guard.status().stopped)
        assert stops == 2 * COOLDOWNS
        gc.callbacks.append(self._time_collection)
        with ThreadPoolExecutor(THREADS) as pool:
            threads = [pool.submit(self._from_a_thread, seed) for seed in range(THREADS)]
            asyncio.run(self._from_tasks())
            for thread in threads:
                thread.result()
        gc.callbacks.remove(self._time_collection)
        kept = sum(not stop.conversation.isdigit() for stop in self.guard.status().stopped)
        self.counts["stops lost"] = stops - kept

    def _thank(self, room, at):
        if self.guard.check(Facts("chat", "default", room, "A", "us", True, text="Thanks!", timestamp=at)):
            self.guard.observe(
                Facts("chat", "default", room, "us", "us", True, text="Thanks!", timestamp=at + 5)
            )

    def _messages(self, seed):
        rng = random.Random(seed)
        while (n := next(self._numbers)) < self.events:
            if (n + 1) % (self.events // 10) == 0:
                self.megabytes.append(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
            # A conversation's ten events come close together, among those of a few hundred others.
            room = (n // 10 + rng.randrange(300)) % self.conversations
            sender = rng.choice(("A", "A", "B", "us", "ann"))
            yield Facts(
                "chat", "default", str(room), sender, "us", sender != "ann", str(n), rng.choice(self._texts)
            )

    def _from_a_thread(self, seed):
        for facts in self._messages(seed):
            began = self._own_time()
            self._note(facts, self.guard.check(facts), began)

    async def _from_tasks(self):
        async def task(seed):
            for facts in self._messages(seed):
                began = self._own_time()
                self._note(facts, await self.guard.acheck(facts), began)
                await asyncio.sleep(0)

        await asyncio.gather(*(task(THREADS + n) for n in range(TASKS)))

    def _own_time(self):
        """This thread's processor time, less the garbage collector's, which is reported apart."""
        return time.thread_time() - getattr(self._collecting, "total", 0.0)

    def _time_collection(self, phase, details):
        mine = self._collecting
        if phase == "start":
            mine.began = time.thread_time()
        else:
            took = time.thread_time() - mine.began
            mine.total = getattr(mine, "total", 0.0) + took
            self._note_pause("collection", took)

    def _note(self, facts, verdict, began):
        self._note_pause("call", self._own_time() - began)
        if not facts.sender_is_bot and not verdict.allowed:
            self.counts["people suppressed"] += 1
        if verdict.reason in (Reason.GUARD_FAULT, Reason.UNTRACKED):
            self.counts["faults or untracked"] += 1

    def _note_pause(self, kind, seconds):
        if seconds > self.longest[kind]:
            self.longest[kind] = seconds
        if seconds > PAUSE_SECONDS:
            self.counts[f"{kind}s over 10 ms"] += 1


if __name__ == "__main__":
    logging.disable()
    soak = Soak(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
    soak.run()
    print(f"{soak.events:,} events over {soak.conversations:,} conversations; tables: {soak.guard.sizes()}")
    print("peak memory at each tenth, MB:", *soak.megabytes)
    for kind, seconds in soak.longest.items():
        print(f"longest {kind}: {1000 * seconds:.1f} ms; over 10 ms: {soak.counts[f'{kind}s over 10 ms']}")
    faults = {name: soak.counts[name] for name in ("people suppressed", "stops lost", "faults or untracked")}
    print(*(f"{name}: {count}" for name, count in faults.items()), sep="\n")
    sys.exit(any(faults.values()))
