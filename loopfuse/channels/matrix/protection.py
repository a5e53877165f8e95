"""`protect()` for a matrix-nio `AsyncClient`."""

from __future__ import annotations

import contextlib
import functools
import inspect
import time
from typing import Any

from loopfuse.channels.matrix.events import EventReader, RawEvent, is_automated, related_id, section
from loopfuse.sdk import Facts, Gate, ProtectError

_HOOKS = {
    "_on_event": ["event", "room"],  # each timeline event, after decryption and before any callback
    "_handle_joined_rooms": ["response"],
    "room_send": ["room_id", "message_type", "content"],
}

# Matrix has no bot flag, but whatever this process protects is a bot.
_protected_users: set[str] = set()


def attach(client: Any, gate: Gate) -> None:
    for name, parameters in _HOOKS.items():
        hook = getattr(client, name, None)
        if not callable(hook) or list(inspect.signature(hook).parameters)[: len(parameters)] != parameters:
            raise ProtectError(f"AsyncClient.{name} is gone or has changed; protect() needs matrix-nio 0.26")
    _Protection(client, gate)


class _Protection:
    """Shadows the hooks on one client."""

    def __init__(self, client: Any, gate: Gate) -> None:
        self._client = client
        self._gate = gate
        self._reader = EventReader(gate.account, gate.channel, finds_mentions=False)
        self._user_id: str | None = None
        self._suppressed: list[tuple[str, object]] = []  # still to be taken out of their sync response
        self._deliver, client._on_event = client._on_event, self._on_event
        self._handle_rooms, client._handle_joined_rooms = client._handle_joined_rooms, self._on_sync
        self._send = client.room_send
        client.room_send = functools.wraps(self._send)(functools.partial(self._room_send))
        if client.user_id:
            _protected_users.add(client.user_id)

    async def _identify(self) -> None:
        client = self._client
        if not client.user_id:  # it was given only a token
            with contextlib.suppress(Exception):  # `_read` reports it
                await client.whoami()
        if client.user_id:
            self._user_id = client.user_id
            _protected_users.add(client.user_id)

    async def _on_event(self, event: Any, room: Any) -> None:
        if self._user_id != self._client.user_id:
            await self._identify()
        if await self._gate.aadmits(self._read_received, (event, room)):
            await self._deliver(event, room)
        else:
            self._suppressed.append((room.room_id, event))

    async def _on_sync(self, response: Any) -> None:
        """Response callbacks, and code that reads what sync() returns, must not see them either."""
        await self._handle_rooms(response)
        if self._suppressed:
            suppressed, self._suppressed = self._suppressed, []
            hidden = {id(event) for _, event in suppressed}
            for room_id in {room_id for room_id, _ in suppressed} & response.rooms.join.keys():
                events = response.rooms.join[room_id].timeline.events
                events[:] = [event for event in events if id(event) not in hidden]

    async def _room_send(
        self, room_id: str, message_type: str, content: Any, *more: Any, **named: Any
    ) -> Any:
        """The echo is not enough: a sync filter or a gap in the timeline can leave it out."""
        if self._user_id != self._client.user_id:
            await self._identify()
        response = await self._send(room_id, message_type, content, *more, **named)
        event = {
            "type": message_type,
            "content": content,
            "sender": self._user_id,
            "event_id": getattr(response, "event_id", None),  # a failure has none, so it is no message
            "origin_server_ts": int(time.time() * 1000),
        }
        self._gate.sent(lambda sent: self._read(sent, room_id), event)
        return response

    def _read_received(self, received: tuple[Any, Any]) -> Facts | None:
        event, room = received
        source = event.source
        content, thread = section(source, "content"), related_id(source, "m.thread")
        is_plain = not (
            source.get("sender") in _protected_users or is_automated(content) or "m.new_content" in content
        )
        if is_plain and self._gate.skips(room.room_id, thread, source.get("event_id")):
            return None
        return self._read(source, room.room_id)

    def _read(self, event: RawEvent, room_id: str) -> Facts | None:
        reader, me = self._reader, self._user_id
        if me is None:
            raise LookupError("the homeserver did not say who this client is")
        facts = reader.read(event, room_id, me)
        if facts is None and related_id(event, "m.replace"):
            # nio hands callbacks every edit as a message, so none may slip past for want of an original.
            plain = {**event, "content": {**section(event, "content"), "m.relates_to": None}}
            if original := reader.missing_original(event, room_id):
                reader.read({**plain, "event_id": original}, room_id, me)
            facts = reader.read(event, room_id, me) or reader.read(plain, room_id, me)
        if facts is not None and facts.sender in _protected_users:
            facts.sender_is_bot = True
        return facts
