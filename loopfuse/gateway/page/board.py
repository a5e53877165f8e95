"""Stops and conversations as the page lists them: the latest survey, and the trips and releases since."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Container
from itertools import islice
from typing import TYPE_CHECKING, Any

from loopfuse.core import faults
from loopfuse.core.status import StopId
from loopfuse.core.verdict import Trip
from loopfuse.gateway.page.search import Search
from loopfuse.gateway.page.stops import Stop, epoch_ms
from loopfuse.gateway.page.survey import Conversation, PairId, Survey, budget_on_wire, pair_id, take_survey

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.service")

KEPT_TRIPS = 200
PAUSE_SECONDS, SHARED_PAUSE_SECONDS = 1.5, 10.0
# The pause is also this many times what the last survey took, however many pages are open.
PAUSE_FACTOR = 20
_FORGET_SECONDS = 60.0
_PATIENCE_SECONDS = 0.5


class Board:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._trips: deque[Stop] = deque(maxlen=KEPT_TRIPS)  # appended to from any thread, so read a copy
        self._survey: Survey | None = None
        self._surveying: asyncio.Task[None] | None = None
        self._released_meanwhile: set[StopId] = set()
        self._due = self._asked = 0.0

    def note_trip(self, trip: Trip) -> None:
        self._trips.append(Stop.of(trip, trip.at))

    async def refresh(self) -> None:
        """Begin a survey if one is due, and give a quick one the time to finish."""
        now = self._service.uptime
        if now - self._asked > _FORGET_SECONDS:
            self._survey, self._due = None, now
        self._asked = now
        if self._surveying is None and now >= self._due:
            self._surveying = self._service.spawn(self._resurvey())
            await asyncio.wait([self._surveying], timeout=_PATIENCE_SECONDS)

    async def release(self, id: StopId) -> bool:
        tripped = [trip for trip in self._trips.copy() if trip.id == id and trip.state == "stopped"]
        held = await asyncio.to_thread(self._service.guard.release_one, id)
        if self._surveying is not None:
            self._released_meanwhile.add(id)
        surveyed = self._survey and self._survey.stops.pop(id, None)
        if surveyed and not tripped:
            tripped.append(surveyed)
            self._trips.append(surveyed)
        for trip in tripped:
            trip.state = "released" if held and trip is tripped[-1] else "ended"
        return held

    def on_wire(
        self, search: Search, most: int, receivers: Container[tuple[str, ...]]
    ) -> dict[str, Any] | None:
        """None until a survey is in. `receivers` holds the channel, account, room and id of our own bots."""
        if (survey := self._survey) is None:
            return None
        now = self._service.guard.clock()
        holding, past = self._stops(survey, now)
        stops = (stop for stop in (*holding.values(), *past) if search.finds(stop.id.names))
        found = list(islice((each for each in survey.conversations if search.finds(each.id)), most))
        pairs: dict[PairId, list[Stop]] = {conversation.id: [] for conversation in found}
        for stop in holding.values():
            pairs.get(pair_id(stop.id), []).append(stop)
        dry_runs = sum(stop.dry_run for stop in holding.values())
        return {
            "atMs": epoch_ms(survey.at),
            "store": survey.store,
            "stops": [stop.on_wire(now) for stop in islice(stops, most)],
            "stoppedCount": len(holding) - dry_runs,
            "dryRunCount": dry_runs,
            "conversations": [_conversation_on_wire(each, pairs[each.id], receivers) for each in found],
            "conversationCount": len(survey.conversations),
            "nearCount": survey.near,
            "partial": survey.is_partial,
        }

    def _stops(self, survey: Survey, now: float) -> tuple[dict[StopId, Stop], list[Stop]]:
        """Those that hold and those that are over, each with the latest trips first."""
        holding: dict[StopId, Stop] = {}
        past = []
        for trip in reversed(self._trips.copy()):
            if trip.id in holding and trip.state == "stopped":
                trip.state = "ended"  # or it could not have tripped again
            if trip.holds(now):
                holding[trip.id] = trip
            else:
                past.append(trip)
        for id, stop in survey.stops.items():
            if stop.holds(now):
                holding.setdefault(id, stop)
        return holding, past

    async def _resurvey(self) -> None:
        service = self._service
        began, earlier_trips = service.uptime, self._trips.copy()
        try:
            survey = await asyncio.to_thread(take_survey, service.guard)
            for id in self._released_meanwhile:
                survey.stops.pop(id, None)
            for trip in earlier_trips:
                if trip.state == "stopped" and trip.id not in survey.stops:
                    trip.state = "ended"
            self._survey = survey
        except Exception as error:
            log.error("could not read the guard's records for the page: %s", faults.describe(error))
        finally:
            least = SHARED_PAUSE_SECONDS if service.guard.is_shared else PAUSE_SECONDS
            self._due = service.uptime + max(least, PAUSE_FACTOR * (service.uptime - began))
            self._surveying = None
            self._released_meanwhile.clear()


def _conversation_on_wire(
    conversation: Conversation, stops: list[Stop], receivers: Container[tuple[str, ...]]
) -> dict[str, Any]:
    channel, account, room, *bots = conversation.id
    return {
        "channel": channel,
        "account": account,
        "conversation": room,
        "bots": bots,
        "receivers": [
            bot for bot in bots if bot in conversation.receivers or (channel, account, room, bot) in receivers
        ],
        "window": budget_on_wire(conversation.window),
        "turns": budget_on_wire(conversation.turns),
        "windowStopped": any(stop.id.is_window for stop in stops),
        "turnsStopped": any(not stop.id.is_window for stop in stops),
        "dryRun": any(stop.dry_run for stop in stops),
    }
