"""`loopfuse demo --web`: the demo's bots in a real gateway, kept talking so that its page has something to show."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import secrets
import tempfile
from pathlib import Path

from loopfuse.channels.local import LocalChannel, LocalChat, Post
from loopfuse.cli.demo.bots import polite_bots, ticket_bots, working_bots
from loopfuse.cli.demo.screen import Screen
from loopfuse.cli.run import first_of, stop_requests
from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply
from loopfuse.gateway.page import page_url
from loopfuse.gateway.service import Service
from loopfuse.sdk.discovery import Plugins

_SUPPORT, _PLANNING, _REVIEW = "support", "planning", "code-review"
_SECONDS_TO_ANSWER = {_SUPPORT: 0.4, _PLANNING: 0.5, _REVIEW: 3.2}
_QUIET_SECONDS = 4.0

# Set at several levels, so that a room's config is worth a look.
_ROOMS = {
    _SUPPORT: {"botLoopProtection": {"maxEventsPerWindow": 10, "maxStaleTurns": False, "maxBotTurns": False}},
    _REVIEW: {"botLoopProtection": {"maxBotTurns": 8}},
}


async def play_on_page(screen: Screen, pace: float) -> None:
    with tempfile.TemporaryDirectory(prefix="loopfuse-demo-") as folder, stop_requests() as asked_to_stop:
        # The user's own state folder is left alone.
        os.environ["LOOPFUSE_STATE_DIR"] = folder
        secret = secrets.token_urlsafe(24)
        rooms = _Rooms(Path(folder, "demo.json5"), secret, pace)
        try:
            await rooms.service.start()
            screen.invitation(f"{page_url(*rooms.service.address)}#token={secret}")
            await first_of(asked_to_stop.wait(), rooms.play())
        finally:
            await rooms.service.close(0)


class _Rooms:
    def __init__(self, config_file: Path, secret: str, pace: float) -> None:
        self._pace = pace
        self._bots = ticket_bots() | polite_bots() | working_bots()
        self._latest: dict[str, Post] = {}
        self._chat = LocalChat()
        self._chat.on_post(lambda post: self._latest.update({post.room: post}))
        local = {"allowBots": "mentions", "accounts": {name: {} for name in self._bots}, "groups": _ROOMS}
        defaults = {"botLoopProtection": {"windowSeconds": 60 * pace, "cooldownSeconds": 30 * pace}}
        config = {"gateway": {"auth": {"token": secret}}, "channels": {"defaults": defaults, "local": local}}
        config_file.write_text(json.dumps(config))
        plugins = Plugins({"local": LocalChannel(self._chat)})
        self.service = Service(config_file, port=0, plugins=plugins, responder=self._answer)

    async def play(self) -> None:
        await self._ask(_SUPPORT, "helpdesk", "The printer is jammed again.")
        await self._ask(_PLANNING, "planner", "The login page is broken.")
        jobs = (f"job-{number}" for number in itertools.count(1))
        await self._ask(_REVIEW, "author", "Please build the export job.", next(jobs))
        while True:
            if (report := self._latest[_REVIEW]).mentions == ("maya",):
                await self._chat.post("maya", "Merged.", room=_REVIEW, thread=report.thread)
                await self._ask(_REVIEW, "author", "Please build the export job.", next(jobs))
            before = dict(self._latest)
            await asyncio.sleep(_QUIET_SECONDS * self._pace)
            stopped = {stop.conversation for stop in self.service.guard.status().stopped}
            # The ticket bots retry through their cooldown. The polite ones begin again only once released,
            # since a bot that posts while we are silent would prove a feed.
            for room in {_SUPPORT} | ({_PLANNING} - stopped):
                if (post := self._latest[room]) is before[room]:
                    await self._chat.post(
                        post.sender, post.text, mentions=post.mentions, room=room, from_bot=True
                    )

    async def _ask(self, room: str, bot: str, text: str, thread: str | None = None) -> None:
        await self._chat.post("maya", text, mentions=[bot], room=room, thread=thread)

    async def _answer(self, facts: Facts) -> Reply:
        await asyncio.sleep(_SECONDS_TO_ANSWER[facts.conversation] * self._pace)
        return self._bots[facts.account](facts)
