"""Guard.check at its defaults, beside what discord.py spends on one message."""

import itertools
import random
from functools import partial

from benchmarks.arena.texts import alert, prose, unspaced_prose
from benchmarks.speed.libraries import discord_py
from benchmarks.speed.protection import own_cost
from benchmarks.speed.timing import microseconds_each, report, side_by_side
from loopfuse import Facts, Guard
from loopfuse.sdk.testing import ManualClock

TURNS = 4_000
_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопярстувшжыз")


def of_length(texts, length):
    while True:
        text = ""
        while len(text) < length:
            text += next(texts) + " "
        yield text[:length]


def microseconds_per_check(texts, *, rooms=200, threads=1, bots=1, of_our_answer=False):
    """Exchanges that we answer, 20 turns long. It times the check, or else the note of our answer."""
    clock = ManualClock()
    guard, spent = Guard(clock=clock), 0.0
    places = list(itertools.product(range(rooms), range(threads), range(bots)))
    for turn in range(TURNS // len(places)):

        def messages(sender, turn=turn):
            return [
                Facts(
                    "discord",
                    "default",
                    f"{room}",
                    sender(bot),
                    "us",
                    True,
                    f"{turn} {thread} {sender(bot)}",
                    next(texts),
                    f"{thread}" if threads > 1 else None,
                )
                for room, thread, bot in places
            ]

        clock.advance(60)
        theirs, ours = messages(lambda bot: f"bot{bot}"), messages(lambda bot: "us")
        checking = microseconds_each(guard.check, theirs)
        clock.advance(5)
        observing = microseconds_each(guard.observe, ours)
        spent += len(places) * (observing if of_our_answer else checking)
        if turn % 20 == 19:
            guard = Guard(clock=clock)
    return spent / TURNS


def speed():
    rng = random.Random(1)
    kinds = {
        "no text": itertools.repeat(None),
        "200 characters of prose": of_length(prose(rng), 200),
        "of alerts, with numbers": of_length(iter(partial(alert, rng), None), 200),
        "in Cyrillic": of_length((text.translate(_CYRILLIC) for text in prose(rng)), 200),
        "without spaces": of_length(unspaced_prose(rng), 200),
        "4,000 characters": of_length(prose(rng), 4_000),
        "100,000 characters": (text * 25 for text in of_length(prose(rng), 4_000)),
    }
    cases = {name: partial(microseconds_per_check, texts) for name, texts in kinds.items()}
    usual = cases["200 characters of prose"]
    cases["10 bots in 10 threads"] = partial(usual, rooms=1, threads=10, bots=10)
    cases["observe(), of our answer"] = partial(usual, of_our_answer=True)
    for name, measure in cases.items():
        report(
            name, side_by_side({"discord.py": partial(own_cost, discord_py), "loopfuse": measure}, 5), "µs"
        )
