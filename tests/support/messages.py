"""Facts and a clock for tests of the core."""

from loopfuse import Facts

START = 1_800_000_000.0
TURN_RULES_OFF = {"maxBotTurns": False, "maxStaleTurns": False}


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def bot(sender="A", **fields):
    defaults = {"channel": "chat", "account": "default", "conversation": "room", "receiver": "us"}
    return Facts(**{**defaults, "sender": sender, "sender_is_bot": True, **fields})


def person(sender="ann", **fields):
    return bot(sender, sender_is_bot=False, **fields)


def own(**fields):
    return bot("us", **fields)


def protection(**keys):
    return {"channels": {"defaults": {"botLoopProtection": keys}}}
