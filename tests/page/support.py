"""A gateway with small limits, and bots that run into them."""

import json

from loopfuse import Facts
from tests.support.gateway import DEVICES, FACTS, TOKEN, gateway_config, running_gateway

VIEWER = DEVICES["viewer"]["token"]
WINDOW = 4


def small_gateway(folder, *, protection=None, channels=None, **blocks):
    defaults = {"botLoopProtection": {"maxEventsPerWindow": WINDOW, "maxBotTurns": 3, **(protection or {})}}
    channels = {"defaults": defaults, **(channels or {})}
    return running_gateway(folder, gateway_config(auth={"devices": DEVICES}, channels=channels, **blocks))


async def flood(gateway, messages=WINDOW + 1, **fields):
    """By default, just enough to trip the pair window."""
    for _ in range(messages):
        verdict = await gateway.hook(**fields)
    return verdict


async def take_turns(gateway, turns=4, **fields):
    """By default, just enough to trip maxBotTurns. They are too slow for the pair window."""
    own = fields | {"sender": fields.get("receiver", "us"), "observe": True}
    for _ in range(turns):
        gateway.clock.advance(20)
        if (verdict := await gateway.hook(**fields))["allowed"]:
            await gateway.hook(**own)
    return verdict


def crowd(gateway, rooms, messages):
    """What the hooks do for each message, without the HTTP."""
    for room in range(rooms):
        facts = Facts(**FACTS | {"conversation": f"room-{room}"})
        for _ in range(messages):
            gateway.service.dispatcher.report_verdict(facts, gateway.service.guard.check(facts))


def stopped(gateway):
    return {(stop.reason.value, stop.thread, *stop.bots) for stop in gateway.service.guard.status().stopped}


def sent_requests(page):
    """A list that gains the method of each request that the page sends."""
    methods = []

    def listen(socket):
        socket.on("framesent", lambda frame: methods.append(json.loads(frame)["method"]))

    page.on("websocket", listen)
    return methods


async def open_page(page, gateway, secret=TOKEN):
    await page.goto(f"{gateway.url}/#token={secret}")
