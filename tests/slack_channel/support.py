"""Shorthands for the Slack tests."""

import asyncio
import time

FAST_LOOP = {"maxEventsPerWindow": 5, "maxBotTurns": False, "maxStaleTurns": False}


async def until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        await asyncio.sleep(0.003)
    return result


def slow_down(slack):
    """Put 30 s between messages, starting far enough back that none is in the future."""
    slack.now, slack.step = time.time() - 7200, 30
