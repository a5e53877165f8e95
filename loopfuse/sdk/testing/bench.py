"""A plugin under the real supervisor, dispatcher and guard, with a record of what passed through."""

from __future__ import annotations

import asyncio
import itertools
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from loopfuse.core.config import Config
from loopfuse.core.dispatcher import Dispatcher, Outcome
from loopfuse.core.facts import Facts
from loopfuse.core.guard import Guard
from loopfuse.core.queues import Done
from loopfuse.core.reply import Reply, Send
from loopfuse.core.verdict import Trip
from loopfuse.sdk.account import AccountState, Health
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.testing.clock import ManualClock
from loopfuse.sdk.testing.platform import Platform, Posted

T = TypeVar("T")

ACCOUNT = "default"
_POLL_SECONDS = 0.005


class _Recorder(Dispatcher):
    """Keeps facts as the plugin gave them, and moves them to the guard's clock so that no check sleeps."""

    def __init__(self, config: Config, guard: Guard, responder: Callable[[Facts], Awaitable[Reply]]) -> None:
        super().__init__(config, guard, responder=responder)
        self.heard: list[Facts] = []
        self.sent_ids: list[str | None] = []

    async def dispatch(self, facts: Facts, send: Send, done: Done | None = None) -> Outcome:
        async def record(to: Facts, reply: Reply) -> str | None:
            self.sent_ids.append(posted := await send(replace(to, timestamp=facts.timestamp), reply))
            return posted

        outcome = await super().dispatch(replace(facts, timestamp=self.guard.clock()), record, done)
        self.heard.append(facts)
        return outcome


class Bench:
    def __init__(self, channel: str, plugins: Plugins, platform: Platform, patience: float) -> None:
        self.platform = platform
        self.clock = ManualClock(time.time())
        self.asked: list[Facts] = []
        self.trips: list[Trip] = []
        self.reply = Reply("Noted.")
        self.keys: dict[str, object] = {"groupPolicy": "open", "dmPolicy": "open", "allowBots": True}
        self._channel, self._plugins, self._patience = channel, plugins, patience
        self._numbers = itertools.count(1)

    def load(self, channels: Mapping[str, Any]) -> Config:
        # No environment, so that a real credential in it is never used.
        return Config.from_mapping({**self.platform.config, "channels": channels}, self._plugins.shape, {})

    @asynccontextmanager
    async def started(self, account: Mapping[str, object], **keys: object) -> AsyncIterator[None]:
        """Run one account with these config keys, until it has either connected or failed to."""
        self.config = self.load({self._channel: {**self.keys, **keys, "accounts": {ACCOUNT: dict(account)}}})
        guard = Guard(self.config, clock=self.clock)
        guard.on_trip(self.trips.append)
        self._dispatcher = _Recorder(self.config, guard, self._answer)
        self.heard, self.sent_ids = self._dispatcher.heard, self._dispatcher.sent_ids
        async with Supervisor(self._dispatcher, self._plugins) as self._supervisor:
            try:
                await self.until(
                    lambda: self.health.state is not AccountState.CONNECTING, "account.connected()"
                )
                yield
            finally:
                await self._dispatcher.close(grace_seconds=0)

    @asynccontextmanager
    async def connected(self, **keys: object) -> AsyncIterator[None]:
        async with self.started(self.platform.account, **keys):
            assert self.health.state is AccountState.CONNECTED, f"it did not connect: {self.health.problem}"
            yield

    @property
    def health(self) -> Health:
        [health] = self._supervisor.health()
        return health

    async def until(self, find: Callable[[], T], what: str) -> T:
        deadline = time.monotonic() + self._patience
        while not (found := find()):
            assert time.monotonic() < deadline, f"waited {self._patience} s for {what}"
            await asyncio.sleep(_POLL_SECONDS)
        return found

    async def say(self, sender: str, text: str, **how: Any) -> tuple[str | None, Facts]:
        """Post, mentioning the account unless told not to, and wait until any answer has been sent.

        Returns the platform's id for the message, and its facts.
        """
        how.setdefault("mention", True)
        earlier = len(self.heard)
        message_id = await self.platform.say(sender, text, **how)

        def copies() -> list[Facts]:
            # One post can arrive twice, with the mention in the second copy alone.
            found = (facts for facts in self.heard[earlier:] if text in (facts.text or ""))
            return [facts for facts in found if facts.mentioned or not how["mention"]]

        wanted = f"facts with the text {text!r}" + (" and mentioned=True" if how["mention"] else "")
        facts = (await self.until(copies, wanted))[0]
        async with asyncio.timeout(self._patience):
            await self._dispatcher.drain()
        return message_id, facts

    async def settle(self, **how: Any) -> list[Posted]:
        """What the account has posted so far. A person's question, answered last, shows that no more is due."""
        number = next(self._numbers)
        await self.say(self.platform.person, f"Roll call {number}", **how)
        deadline = time.monotonic() + self._patience
        while not any(f"Present{number}" in post.text for post in await self.platform.posts()):
            assert time.monotonic() < deadline, "a person who mentioned the account got no answer"
            await asyncio.sleep(_POLL_SECONDS)
        return [post for post in await self.platform.posts() if "Present" not in post.text]

    async def _answer(self, facts: Facts) -> Reply:
        self.asked.append(facts)
        roll_call = re.search(r"Roll call (\d+)", facts.text or "")
        return Reply(f"Present{roll_call[1]}") if roll_call else self.reply
