"""What is posted to the alert URL: one body that Slack, Discord and a program can each read."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from loopfuse.core.verdict import Trip

_ID_CHARACTERS = 100
# Discord takes 2,000 characters, and the rest is room for the line about trips that were left out.
_TEXT_UNITS = 1900
_SUPPRESS_EMBEDS = 4


def how_many_fit(trips: Sequence[Trip]) -> int:
    """How many of the first trips one post can name. Ids are cut, so one always fits."""
    used = 0
    for count, trip in enumerate(trips):
        used += len(_line(trip).encode("utf-16-le")) // 2 + 1
        if used > _TEXT_UNITS:
            return count
    return len(trips)


def alert_body(trips: Sequence[Trip], left_out: int) -> dict[str, Any]:
    lines = [_line(trip) for trip in trips]
    if left_out:
        lines.append(f"{left_out:,} more trip(s) were left out of these alerts; loopfuse's log has them all.")
    text = "\n".join(lines)
    return {
        # For Slack
        "text": html.escape(text, quote=False),
        "unfurl_links": False,
        "unfurl_media": False,
        # For Discord
        "content": text,
        "allowed_mentions": {"parse": []},
        "flags": _SUPPRESS_EMBEDS,
        # Nested, because Slack would take a top-level `channel` for the place to post in.
        "trips": [asdict(trip) for trip in trips],
        "left_out": left_out,
    }


def _line(trip: Trip) -> str:
    action = "would have stopped (dry run)" if trip.dry_run else "stopped"
    thread = "" if trip.thread is None else f", thread {_code(trip.thread)}"
    place = f"{_code(trip.conversation)}{thread} on {_code(f'{trip.channel}/{trip.account}')}"
    duration = "until a person speaks there" if trip.retry_after is None else f"for {trip.retry_after:g} s"
    bots = f"{_code(trip.sender)} and {_code(trip.receiver)}"
    return f"loopfuse {action} {bots} in {place} {duration}. {trip.reason.explanation}"


def _code(name: str) -> str:
    """A code span, in which neither platform reads markup. What could end it early is replaced."""
    kept = "".join(c if c.isprintable() and c not in "`\\" else "\ufffd" for c in name[:_ID_CHARACTERS])
    return f"`{kept.strip() or '(blank)'}{'…' * (len(name) > _ID_CHARACTERS)}`"
