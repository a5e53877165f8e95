"""A real dispatcher with a recording channel."""

from loopfuse import Dispatcher
from tests.support.messages import Clock
from tests.support.stores import new_guard

OPEN = {"groupPolicy": "open", "dmPolicy": "open", "allowBots": True, "requireMention": False}


class Bench:
    def __init__(self, responder=lambda facts: f"re: {facts.text}", *, queue_size=1000, **settings):
        self.clock = Clock()
        self.guard = new_guard({"channels": {"chat": {**OPEN, **settings}}}, clock=self.clock)
        self.dispatcher = Dispatcher(
            self.guard.config, self.guard, responder=responder, queue_size=queue_size
        )
        self.sent = []

    async def send(self, to, reply):
        self.sent.append((to, reply))
        return f"sent{len(self.sent)}"

    async def offer(self, facts):
        return await self.dispatcher.dispatch(facts, self.send)

    async def deliver(self, *messages):
        outcomes = [await self.offer(facts) for facts in messages]
        await self.dispatcher.drain()
        return outcomes

    @property
    def answered(self):
        return [to.id for to, _ in self.sent]
