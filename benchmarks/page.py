"""What the live page costs the gateway, closed and open: python -m benchmarks.page"""

import asyncio
import json
import logging
import os
import random
import tempfile
import time
from pathlib import Path

from loopfuse import Facts
from loopfuse.gateway.methods import READ, Caller
from loopfuse.gateway.page.methods import ViewParams
from loopfuse.gateway.page.timeline import Timeline
from loopfuse.gateway.service import Service

MESSAGES, ROUNDS = 20_000, 5
WORDS = [f"word{n}" for n in range(5000)]


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def message(room, text=None):
    return Facts("chat", "default", f"room-{room}", "bot", "us", True, text=text)


def closed(config, rooms):
    """Noting a verdict for the timeline, beside reaching it."""
    facts = [message(n % rooms, " ".join(random.choices(WORDS, k=20))) for n in range(MESSAGES)]

    def one_round():
        guard, timeline, verdicts = Service(config).guard, Timeline(time.time), []
        checking = seconds(lambda: verdicts.extend(map(guard.check, facts)))
        return checking, seconds(lambda: list(map(timeline.record, facts, verdicts)))

    checking, noting = map(min, zip(*(one_round() for _ in range(ROUNDS)), strict=True))
    print(
        f"closed, {rooms:,} room(s): {noting / MESSAGES * 1e6:.1f} µs a message, "
        f"{noting / checking:.0%} of the guard's check"
    )


async def opened(config, rooms):
    """One `page.view`, beside one `guard.status`. A tenth of the rooms are stopped."""
    service, caller = Service(config), Caller("127.0.0.1", None, frozenset({READ}))
    for room in range(rooms):
        facts = message(room)
        for _ in range(1 if room % 10 else 21):
            service.dispatcher.report_verdict(facts, service.guard.check(facts))
    status = min(seconds(service.guard.status) for _ in range(ROUNDS))
    view = service.methods["page.view"].handler
    while (await view(ViewParams(), caller))["guard"] is None:
        await asyncio.sleep(0.1)
    for name, params in (("open", ViewParams()), ("open, filtered", ViewParams(filter="no such room"))):
        times = []
        for _ in range(ROUNDS):
            began = time.process_time()
            json.dumps(await view(params, caller))
            times.append(time.process_time() - began)
        print(
            f"{name}, {rooms:,} rooms: {min(times) * 1e3:.1f} ms a view, {min(times) / status:.0%} of guard.status"
        )


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOOPFUSE_STATE_DIR"] = folder
        config = Path(folder, "bots.json5")
        for rooms in (1, 5_000):
            limits = {"maxEventsPerWindow": MESSAGES}  # so that every message is read
            config.write_text(json.dumps({"channels": {"defaults": {"botLoopProtection": limits}}}))
            closed(config, rooms)
        config.write_text("{}")
        for rooms in (5_000, 50_000):
            asyncio.run(opened(config, rooms))


if __name__ == "__main__":
    main()
