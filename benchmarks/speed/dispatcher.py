"""A message's whole way through the dispatcher, with a responder and a channel that take no time."""

import asyncio
import random
import time
from functools import partial

from benchmarks.arena.texts import prose
from benchmarks.speed.libraries import discord_py
from benchmarks.speed.protection import own_cost
from benchmarks.speed.timing import report, side_by_side
from loopfuse import Dispatcher, Facts

CONFIG = {"channels": {"local": {"allowBots": True, "botLoopProtection": {"maxEventsPerWindow": 10**6}}}}
MESSAGES, AT_ONCE = 10_000, 100


async def microseconds_each(*, rooms, from_bots):
    text, sent = prose(random.Random(1)), []

    async def answer(facts):
        return next(text)[:200]

    async def send(to, reply):
        sent.append(to.id)

    dispatcher = Dispatcher(CONFIG, responder=answer)
    messages = [
        Facts(
            "local", "default", str(n % rooms), "A", "us", from_bots, str(n), next(text)[:200], mentioned=True
        )
        for n in range(MESSAGES)
    ]
    began = time.process_time()
    for start in range(0, MESSAGES, AT_ONCE):
        for facts in messages[start : start + AT_ONCE]:
            await dispatcher.dispatch(facts, send)
        await dispatcher.drain()
    spent = time.process_time() - began
    assert len(sent) == MESSAGES
    return spent / MESSAGES * 1e6


def speed():
    for label, rooms, from_bots in (
        ("people in one room", 1, False),
        ("people in 10,000 rooms", 10_000, False),
        ("bots in 1,000 rooms", 1_000, True),
    ):
        measure = partial(microseconds_each, rooms=rooms, from_bots=from_bots)
        contenders = {
            "discord.py": partial(own_cost, discord_py),
            "loopfuse": lambda m=measure: asyncio.run(m()),
        }
        report(label, side_by_side(contenders, rounds=3), "µs")
