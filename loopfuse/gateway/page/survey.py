"""One reading of the guard's records, arranged so that every page can be answered from it for a while."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from loopfuse.core.guard import Guard
from loopfuse.core.status import Exchange, StopId
from loopfuse.core.verdict import Reason
from loopfuse.gateway.page.stops import Stop

MOST_BUDGETS = 20_000

PairId = tuple[str, str, str, str, str]  # channel, account, conversation, then the two bots in order


def pair_id(found: Exchange | StopId) -> PairId:
    return found.channel, found.account, found.conversation, min(found.bots), max(found.bots)


@dataclass(slots=True)
class Conversation:
    """Two bots in one room, as one account meets them."""

    id: PairId
    is_near_limit: bool  # in its fullest budget
    window: Exchange | None = None
    turns: Exchange | None = None  # of its fullest thread
    receivers: tuple[str, ...] = ()

    def add(self, exchange: Exchange) -> None:
        if exchange.reason is Reason.PAIR_WINDOW:
            self.window = exchange
            return
        self.turns = self.turns or exchange
        if exchange.bots[1] not in self.receivers:
            self.receivers += (exchange.bots[1],)


@dataclass(slots=True)
class Survey:
    at: float
    store: str
    is_partial: bool  # the guard has more running budgets than were read
    conversations: list[Conversation]  # nearest to a limit first
    near: int
    stops: dict[StopId, Stop]  # those with the longest to run first


def take_survey(guard: Guard) -> Survey:
    """Reads every record, so call it seldom and in a thread."""
    at, status = guard.clock(), guard.status(most=MOST_BUDGETS)
    conversations: dict[PairId, Conversation] = {}
    for exchange in status.running:
        if (id := pair_id(exchange)) not in conversations:
            conversations[id] = Conversation(id, exchange.is_near_limit)
        conversations[id].add(exchange)
    near = sum(conversation.is_near_limit for conversation in conversations.values())
    stopped = sorted(status.stopped, key=lambda exchange: -(exchange.retry_after or 0))
    stops = {stop.id: stop for stop in (Stop.of(exchange, at) for exchange in stopped)}
    is_partial = len(status.running) == MOST_BUDGETS
    return Survey(at, status.store, is_partial, [*conversations.values()], near, stops)


def budget_on_wire(exchange: Exchange | None) -> dict[str, Any] | None:
    if exchange is None:
        return None
    return {
        "reason": exchange.reason,
        "thread": exchange.thread,
        "used": exchange.used,
        "limit": exchange.limit,
        "near": exchange.is_near_limit,
    }
