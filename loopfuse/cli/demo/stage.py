"""What a scene plays on: a local room whose bots run behind the real dispatcher."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Self

from loopfuse.channels.local import LocalChannel, LocalChat, Post
from loopfuse.cli.demo.bots import Bot
from loopfuse.cli.demo.screen import Screen
from loopfuse.core.dispatcher import Outcome
from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.wiring import Dispatcher, Guard

_BEAT_SECONDS = 0.2
_LONGEST_EXCHANGE_SECONDS = 8.0


class Stage:
    def __init__(
        self,
        screen: Screen,
        pace: float,
        bots: Mapping[str, Bot],
        protection: Mapping[str, object],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._screen = screen
        self._pace = pace
        self._bots = bots
        self._shows_budget = "maxEventsPerWindow" in protection
        self.answered: Counter[str] = Counter()  # messages that got an answer, by sender
        accounts: dict[str, object] = {name: {} for name in bots}
        local = {"allowBots": "mentions", "botLoopProtection": protection, "accounts": accounts}
        self.guard = Guard({"channels": {"local": local}}, clock=clock)
        self._dispatcher = Dispatcher(guard=self.guard, responder=self._answer)
        self._dispatcher.on_outcome(self._show_outcome)
        self._chat = LocalChat(clock=clock)
        self._chat.on_post(self._show_post)
        self._supervisor = Supervisor(self._dispatcher, Plugins({"local": LocalChannel(self._chat)}))

    async def __aenter__(self) -> Self:
        await self._supervisor.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._dispatcher.close(0)
        await self._supervisor.stop()

    async def pause(self, beats: float = 1) -> None:
        await asyncio.sleep(beats * _BEAT_SECONDS * self._pace)

    async def ask(self, person: str, bot: str, text: str) -> None:
        """A person speaks to a bot. Returns when the room has gone quiet."""
        await self._chat.post(person, text, mentions=[bot])
        async with asyncio.timeout(_LONGEST_EXCHANGE_SECONDS):
            await self._dispatcher.drain()

    async def _answer(self, facts: Facts) -> Reply:
        await self.pause()
        self.answered[facts.sender] += 1
        return self._bots[facts.account](facts)

    def _show_post(self, post: Post) -> None:
        # One that is addressed to a bot is shown with its verdict.
        if not self._bots.keys() & post.mentions:
            self._screen.line(post.sender, post.mentions[0], post.text, from_bot=post.from_bot)

    def _show_outcome(self, facts: Facts, outcome: Outcome, verdict: Verdict | None) -> None:
        if verdict is None:
            return
        status, pair = self.guard.status(), {facts.sender, facts.receiver}
        exchanges = (e for e in (*status.stopped, *status.running) if e.account == facts.account)
        # The meter is the pair window's budget, and the turn rules show only when they stop something.
        shown = (e for e in exchanges if e.stopped or (e.reason is Reason.PAIR_WINDOW and self._shows_budget))
        exchange = next((e for e in shown if set(e.bots) == pair), None)
        text = facts.text or ""
        self._screen.line(facts.sender, facts.receiver, text, from_bot=facts.sender_is_bot, fuse=exchange)
        if verdict.tripped:
            self._screen.blown(facts.sender, facts.receiver, verdict)
