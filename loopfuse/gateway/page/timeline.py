"""What the guard said of recent messages. It holds ids and counts, and never a message's text."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from loopfuse.core.facts import Facts
from loopfuse.core.latest import Latest
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.gateway.page.search import Search
from loopfuse.gateway.page.stops import epoch_ms

BAR_SECONDS, BARS = 5, 60
KEPT_LINES = 2_000
KEPT_PLACES = 20_000

# Channel, account, conversation, receiver, sender, thread, reason and whether it was allowed.
_Kind = tuple[str, str, str, str, str, str | None, Reason, bool]


class Place(NamedTuple):
    """What picks a room's config besides its id. The guard's records leave it out."""

    parent: str | None
    is_direct: bool


@dataclass(slots=True)
class _Line:
    """Messages of one kind within one bar, so that a busy room does not push out all the others."""

    number: int
    kind: _Kind
    at: float
    dry_run: bool
    count: int = 0


@dataclass(slots=True)
class _Bar:
    start: float
    allowed: int = 0
    suppressed: int = 0
    dry_run: int = 0  # allowed only because of dryRun


class Timeline:
    """Records whether or not a page is open, so that one opened after an alert shows what led to it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._bar = _Bar(float("-inf"))
        self._bars: deque[_Bar] = deque(maxlen=BARS)
        self._open: dict[_Kind, _Line] = {}
        self._lines: deque[_Line] = deque(maxlen=KEPT_LINES)
        self._suppressed: deque[_Line] = deque(maxlen=KEPT_LINES)
        self._numbered = 0
        self.places: Latest[tuple[str, ...], Place] = Latest(KEPT_PLACES)  # by the first four of a kind

    def record(self, facts: Facts, verdict: Verdict) -> None:
        """Every message comes through here."""
        now, bar = self._clock(), self._bar
        if not 0 <= now - bar.start < BAR_SECONDS:
            bar = self._bar = _Bar(now - now % BAR_SECONDS)
            self._bars.append(bar)
            self._open.clear()
        if verdict.dry_run:
            bar.dry_run += 1
        elif verdict.allowed:
            bar.allowed += 1
        else:
            bar.suppressed += 1
        kind = (
            facts.channel,
            facts.account,
            facts.conversation,
            facts.receiver,
            facts.sender,
            facts.thread,
            verdict.reason,
            verdict.allowed,
        )
        line = self._open.get(kind) or self._begin_line(kind, facts, verdict, now)
        line.count += 1

    def bars(self, now: float) -> list[tuple[int, int, int]]:
        """Allowed, suppressed and dry-run counts, oldest first, up to the bar that holds `now`."""
        counts = {bar.start: (bar.allowed, bar.suppressed, bar.dry_run) for bar in self._bars}
        latest = now - now % BAR_SECONDS
        return [counts.get(latest - back * BAR_SECONDS, (0, 0, 0)) for back in reversed(range(BARS))]

    def lines(self, search: Search, most: int, *, suppressed_only: bool) -> list[dict[str, Any]]:
        """Newest first."""
        lines = reversed(self._suppressed if suppressed_only else self._lines)
        found = (line for line in lines if search.finds(line.kind[:6]))
        return [_on_wire(line) for line in islice(found, most)]

    def place(self, channel: str, account: str, conversation: str) -> Place:
        room = channel, account, conversation
        return next((place for key, place in self.places.items() if key[:3] == room), Place(None, False))

    def _begin_line(self, kind: _Kind, facts: Facts, verdict: Verdict, now: float) -> _Line:
        if len(self._open) >= KEPT_LINES:
            self._open.clear()
        self._numbered += 1
        line = self._open[kind] = _Line(self._numbered, kind, now, verdict.dry_run)
        self._lines.append(line)
        if verdict.dry_run or not verdict.allowed:
            self._suppressed.append(line)
        if (seat := kind[:4]) not in self.places:
            self.places[seat] = Place(facts.parent, facts.is_direct)
        return line


def _on_wire(line: _Line) -> dict[str, Any]:
    names = "channel", "account", "conversation", "receiver", "sender", "thread", "reason", "allowed"
    return dict(zip(names, line.kind, strict=True)) | {
        "number": line.number,
        "atMs": epoch_ms(line.at),
        "dryRun": line.dry_run,
        "count": line.count,
    }
