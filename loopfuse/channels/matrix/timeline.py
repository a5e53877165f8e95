"""Which of a room's events are new: all since the last sync, and none from before we joined."""

from __future__ import annotations

from typing import Any

import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix.client import HomeserverError, call
from loopfuse.channels.matrix.events import RawEvent, section
from loopfuse.channels.matrix.settings import MatrixSettings
from loopfuse.sdk import Account

STATE_TYPES = ["m.room.member", "m.room.encryption"]
TIMELINE_TYPES = ["m.room.message", "m.room.encrypted", *STATE_TYPES]
PAGE = 100  # the most that Synapse puts in one sync
MAX_CATCH_UP = 10_000  # events per room, as they are held in memory to be put in order


async def new_events(
    client: nio.AsyncClient,
    account: Account[MatrixSettings],
    room_id: str,
    timeline: nio.Timeline,
    since: str,
) -> list[RawEvent]:
    """Oldest first. Raises only if trying again may help."""
    newest_first: list[RawEvent] = []
    page, earlier = timeline.events[::-1], timeline.prev_batch if timeline.limited else None
    while True:
        for event in sources(page):
            if _is_joining(event, client.user_id):
                return newest_first[::-1]
            newest_first.append(event)
        if not earlier:
            break
        if len(newest_first) >= MAX_CATCH_UP:
            account.warn(f"missed over {MAX_CATCH_UP} events in {room_id!r}, and reads only the latest")
            break
        try:
            response = await call(
                client.room_messages(
                    room_id, earlier, since, limit=PAGE, message_filter={"types": TIMELINE_TYPES}
                )
            )
        except HomeserverError as error:
            if error.temporary:
                raise
            account.warn(f"cannot fetch the messages it missed in {room_id!r}: {error}")
            break
        page, earlier = response.chunk, response.end if response.end != earlier else None
    return newest_first[::-1]


async def fetch_event(client: nio.AsyncClient, room_id: str, event_id: str) -> RawEvent:
    """One earlier event, or an empty one if we may not see it. Raises only if trying again may help."""
    try:
        response = await call(client.room_get_event(room_id, event_id))
    except HomeserverError as error:
        if error.temporary:
            raise
        return {}
    return next(iter(sources([response.event])), {})


def sources(events: list[Any]) -> list[RawEvent]:
    """nio's events in their raw form, decrypted where nio could."""
    return [event.source for event in events if isinstance(event.source, dict)]


def is_membership_of(event: RawEvent, user_id: str) -> bool:
    return event.get("type") == "m.room.member" and event.get("state_key") == user_id


def _is_joining(event: RawEvent, user_id: str) -> bool:
    # A new display name is a "join" too, but one that follows another.
    return (
        is_membership_of(event, user_id)
        and event.get("sender") == user_id
        and section(event, "content").get("membership") == "join"
        and section(event, "unsigned", "prev_content").get("membership") != "join"
    )
