"""Facts and a clock for tests of the core."""

from loopfuse import Facts
from loopfuse.sdk.testing import ManualClock

Clock = ManualClock
START = Clock().now
TURN_RULES_OFF = {"maxBotTurns": False, "maxStaleTurns": False}


def bot(sender="A", **fields):
    defaults = {"channel": "chat", "account": "default", "conversation": "room", "receiver": "us"}
    return Facts(**{**defaults, "sender": sender, "sender_is_bot": True, **fields})


def person(sender="ann", **fields):
    return bot(sender, sender_is_bot=False, **fields)


def own(**fields):
    return bot("us", **fields)


def protection(**keys):
    return {"channels": {"defaults": {"botLoopProtection": keys}}}
