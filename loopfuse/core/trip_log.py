"""The one log line per trip: who, where, which rule, for how long, and which key changes it."""

from __future__ import annotations

import logging
from collections.abc import Callable

from loopfuse.core.policy import Limits
from loopfuse.core.verdict import Trip

log = logging.getLogger("loopfuse.guard")


def log_trip(trip: Trip, limits: Limits, key_path: Callable[[str], str]) -> None:
    log.warning(
        "%s %r and %r in %r (%s/%s) for %g s: %s, over %d messages in %g s. "
        "To allow more, raise %s; if %r is a feed, add it to %s",
        "dry run: would have stopped" if trip.dry_run else "stopped",
        trip.sender,
        trip.receiver,
        trip.conversation,
        _escaped(trip.channel),
        _escaped(trip.account),
        limits.cooldown_seconds,
        trip.reason.value,
        limits.max_events_per_window,
        limits.window_seconds,
        _escaped(key_path("maxEventsPerWindow")),
        trip.sender,
        _escaped(key_path("exempt")),
    )


def _escaped(text: str) -> str:
    return repr(text)[1:-1]
