"""`page.view`, `page.release` and `config.explain`.

The page asks and is sent nothing unasked. So one that is closed, hidden or slow needs no bookkeeping, and
other clients get no events that they did not want.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from loopfuse.core.status import StopId
from loopfuse.core.verdict import Reason
from loopfuse.gateway import bounds
from loopfuse.gateway.methods import READ, WRITE, Caller, Params
from loopfuse.gateway.page.board import Board
from loopfuse.gateway.page.room_config import settings_on_wire
from loopfuse.gateway.page.search import Search
from loopfuse.gateway.page.stops import epoch_ms
from loopfuse.gateway.page.timeline import BAR_SECONDS, Timeline
from loopfuse.sdk.account import AccountState

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.service")

MOST_ROWS = 100

_Name = Annotated[str, Field(max_length=bounds.MAX_ID_CHARACTERS)]


class ViewParams(Params):
    filter: str = Field(default="", max_length=200)
    suppressed_only: bool = False
    most: int = Field(default=20, ge=0, le=MOST_ROWS)


class ReleaseParams(Params):
    channel: str
    account: str
    conversation: str
    thread: str | None = None
    bots: list[str] = Field(min_length=2, max_length=2)
    reason: Reason = Field(strict=False)


class ExplainParams(Params):
    channel: _Name = ""
    account: _Name = "default"
    conversation: str = ""
    parent: str | None = None
    direct: bool | None = None


class PageMethods:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._timeline = Timeline(service.guard.clock)
        self._board = Board(service)
        service.verdict_watchers.append(self._timeline.record)
        service.guard.on_trip(self._board.note_trip)
        register = service.methods.register
        register("page.view", self.view, params=ViewParams, scope=READ)
        register("page.release", self.release, params=ReleaseParams, scope=WRITE, write=True)
        register("config.explain", self.explain, params=ExplainParams, scope=READ)

    async def view(self, params: ViewParams, caller: Caller) -> dict[str, Any]:
        await self._board.refresh()
        service, timeline, search = self._service, self._timeline, Search(params.filter)
        now = service.guard.clock()
        return {
            "nowMs": epoch_ms(now),
            "guard": self._board.on_wire(search, params.most, timeline.places),
            "barMs": BAR_SECONDS * 1000,
            "bars": timeline.bars(now),
            "lines": timeline.lines(search, params.most, suppressed_only=params.suppressed_only),
            "accounts": [
                {
                    "channel": each.channel,
                    "account": each.account,
                    "state": each.state,
                    "problem": each.problem,
                }
                for each in service.supervisor.health()
                if each.state is not AccountState.DISABLED
            ],
            "configValid": not service.live.issues,
        }

    async def release(self, params: ReleaseParams, caller: Caller) -> dict[str, Any]:
        place = params.channel, params.account, params.conversation, params.thread
        stop = StopId.named(*place, (params.bots[0], params.bots[1]), params.reason)
        released = await self._board.release(stop)
        if released:
            log.info("%s released %r and %r", caller, *stop.bots)
        return {"ok": True, "released": released}

    async def explain(self, params: ExplainParams, caller: Caller) -> dict[str, Any]:
        room = params.channel, params.account, params.conversation
        seen = self._timeline.place(*room)
        parent = seen.parent if params.parent is None else params.parent
        direct = seen.is_direct if params.direct is None else params.direct
        config = self._service.config
        explained = config.explain(*room, parent, is_direct=direct)
        return {
            "parent": parent,
            "direct": direct,
            "channels": {name: config.account_names(name) for name in config.channels()},
            "settings": list(settings_on_wire(self._service, explained)),
        }
