"""Slack's workspace export: lists of rooms and users, and a folder of daily files for each room."""

from __future__ import annotations

import re
import unicodedata
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from loopfuse.channels.slack.events import SPEECH, EventReader
from loopfuse.sdk import BrokenRecord, Export, ExportFile, ExportReader, required

_ROOM_LISTS = ("channels.json", "groups.json", "mpims.json", "dms.json")
_USER_LISTS = ("users.json", "org_users.json")
_OTHER_LISTS = (
    "canvases.json",
    "content_flags.json",
    "file_conversations.json",
    "huddle_transcripts.json",
    "integration_logs.json",
    "lists.json",
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_TS = re.compile(r"\d{1,10}(?:\.\d+)?")
_MENTION = re.compile("<@([UW][A-Z0-9]+)[>|]")


class SlackExport(ExportReader):
    title = "Slack export"

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        self._events = EventReader("", export.channel)
        self._rooms: dict[PurePosixPath, dict[str, str]] = {}  # for each root, the id of each folder's room
        self._bot_users: set[str] = set()

    def read(self, file: ExportFile) -> bool:
        name, folder = file.path.name, file.path.parent
        if name in (*_ROOM_LISTS, *_USER_LISTS, *_OTHER_LISTS) and self._listings_in(folder):
            self._rooms_in(folder)
            return True
        room = self._rooms_in(folder.parent).get(_composed(folder.name))
        if not (room and _DAY.fullmatch(name)) and not _holds_messages(file.preview()):
            return False
        if room is None:
            room = folder.name or file.path.stem
            self.export.warn(
                f"no channels.json above the folder {room!r} lists it, so settings for its id do not apply"
            )
        file.each(partial(self._take_message, room))
        return True

    def _rooms_in(self, root: PurePosixPath) -> dict[str, str]:
        if root not in self._rooms:
            rooms = self._rooms[root] = {}
            listings = self._listings_in(root)
            for listing in listings:
                listing.each(partial(self._take_room, rooms))
            for listing in filter(None, (self.export.file(root / name) for name in _USER_LISTS if listings)):
                listing.each(self._take_user)
        return self._rooms[root]

    def _listings_in(self, root: PurePosixPath) -> list[ExportFile]:
        """The lists of rooms, damaged ones too. Another format's file may have the same name."""
        files = filter(None, (self.export.file(root / name) for name in _ROOM_LISTS))
        return [file for file in files if not isinstance(file.preview(), dict)]

    def _take_room(self, rooms: dict[str, str], record: dict[str, Any]) -> None:
        room = required(record, "id", str)
        rooms[room] = room  # a direct conversation has no name
        if name := record.get("name"):
            rooms[_composed(name)] = room
            self.export.name(room, f"#{name}")

    def _take_user(self, record: dict[str, Any]) -> None:
        user, profile = required(record, "id", str), record.get("profile") or {}
        self.export.name(user, profile.get("display_name") or record.get("real_name") or record.get("name"))
        if record.get("is_bot") is True:
            self._bot_users.add(user)
            if bot_id := profile.get("bot_id"):
                self._events.learn(bot_id, user)

    def _take_message(self, room: str, record: dict[str, Any]) -> None:
        if record.get("type") != "message":
            raise BrokenRecord('type must be "message"')
        is_speech = record.get("subtype") in SPEECH
        if is_speech and not _TS.fullmatch(required(record, "ts", str)):
            raise BrokenRecord("ts must be epoch seconds")
        facts = self._events.read(record, "", conversation=room)
        if facts is None:
            if is_speech:
                raise BrokenRecord("user and bot_id are both missing")
        elif facts.sender_is_bot or facts.sender in self._bot_users:
            facts.sender_is_bot = True
            if facts.text and (mention := _MENTION.search(facts.text)):
                facts.receiver = mention[1]
            if facts.sender not in self._bot_users:
                profile = record.get("bot_profile") or {}
                self.export.name(facts.sender, profile.get("name") or record.get("username"))
        self.export.add(facts)


def _holds_messages(preview: object) -> bool:
    return isinstance(preview, list) and any(
        isinstance(record, dict) and "ts" in record and "type" in record for record in preview
    )


def _composed(name: str) -> str:
    # macOS stores the accents in a folder's name apart from their letters.
    return unicodedata.normalize("NFC", name)
