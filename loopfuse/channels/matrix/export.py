"""Element's JSON export: one room's events, under a header of display names."""

from __future__ import annotations

from functools import partial
from typing import Any

from loopfuse.channels.matrix.events import EventReader, related_id, section
from loopfuse.sdk import BrokenRecord, Export, ExportFile, ExportReader, required

_EPOCH_SECONDS = range(10**9, 10**10)  # as milliseconds, these would be in January to April 1970


class ElementExport(ExportReader):
    title = "Element JSON export"

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        self._events = EventReader("", export.channel, finds_mentions=False)
        self._last_post = "", ""  # its id and its sender

    def read(self, file: ExportFile) -> bool:
        preview = file.preview()
        if not isinstance(preview, dict) or not isinstance(preview.get("messages"), list):
            return False
        events = [event for event in preview["messages"] if isinstance(event, dict)]
        if "room_name" not in preview and not any("origin_server_ts" in event for event in events):
            return False
        name = file.member("room_name")
        room = next(filter(None, (event.get("room_id") for event in events)), name)
        self.export.name(room, name)
        file.each(partial(self._take, room), "messages")
        return True

    def _take(self, room: str, event: dict[str, Any]) -> None:
        kind = required(event, "type", str)
        if kind == "m.room.member":
            self.export.name(required(event, "state_key", str), section(event, "content").get("displayname"))
        if kind != "m.room.message" and kind != "m.room.encrypted":
            self.export.add(None)
            return
        required(event, "sender", str)
        required(event, "event_id", str)
        content = required(event, "content", dict)
        edited = related_id(event, "m.replace") if "m.relates_to" in content else None
        if edited:
            # Read as a message of its own, because its original may come later or from another file.
            event |= {"event_id": edited, "content": section(content, "m.new_content")}
        facts = self._events.read(event, event.get("room_id") or room, "")
        if facts is not None:
            if facts.timestamp is None or event["origin_server_ts"] in _EPOCH_SECONDS:
                raise BrokenRecord("origin_server_ts must be a whole number of epoch milliseconds")
            if kind == "m.room.encrypted" or content.get("msgtype") == "m.bad.encrypted":
                self.export.warn("Element could not decrypt some messages, so they never count as repeats")
            facts.is_edit = edited is not None
            match content:
                case {"m.mentions": {"user_ids": [str(first), *_]}}:
                    facts.receiver = first
                case {"m.relates_to": {"m.in_reply_to": {"event_id": replied}} as relation}:
                    # In a thread, clients point every message at the one before it.
                    if replied == self._last_post[0] and not relation.get("is_falling_back"):
                        facts.receiver = self._last_post[1]
            self._last_post = event["event_id"], facts.sender
        self.export.add(facts)
