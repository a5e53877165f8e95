"""The one log line per trip: who, where, which rule, for how long, and which key changes it."""

from __future__ import annotations

import logging
from collections.abc import Callable

from loopfuse.core.policy import Limits
from loopfuse.core.verdict import Reason, Trip

log = logging.getLogger("loopfuse.guard")

_UNTIL_LIFTED = "until a person speaks there, it proves a feed or 7 days pass idle"


def log_trip(trip: Trip, limits: Limits, key_path: Callable[[str], str]) -> None:
    if trip.reason is Reason.PAIR_WINDOW:
        duration, key = f"for {limits.cooldown_seconds:g} s", "maxEventsPerWindow"
        cause = f"over {limits.max_events_per_window} messages in {limits.window_seconds:g} s"
    elif trip.reason is Reason.BOT_TURNS:
        duration, key, cause = _UNTIL_LIFTED, "maxBotTurns", f"{limits.max_bot_turns} turns with no person"
    elif trip.reason is Reason.STALE_TURNS:
        duration, key = _UNTIL_LIFTED, "maxStaleTurns"
        cause = f"nothing new for over {limits.max_stale_turns} turns"
    else:
        duration, key, cause = _UNTIL_LIFTED, None, "a routine check that it still posts when we are silent"
    thread = "" if trip.thread is None else f", thread {trip.thread!r}"
    log.warning(
        "%s %r and %r in %r%s (%s) %s: %s, %s. %sIf %r is a feed, add it to %s",
        "dry run: would have stopped" if trip.dry_run else "stopped",
        trip.sender,
        trip.receiver,
        trip.conversation,
        thread,
        _escaped(f"{trip.channel}/{trip.account}"),
        duration,
        trip.reason.value,
        cause,
        f"To allow more, raise {_escaped(key_path(key))}. " if key else "",
        trip.sender,
        _escaped(key_path("exempt")),
        extra={"trip": trip},
    )


def _escaped(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]
