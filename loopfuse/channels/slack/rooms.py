"""Finds the ids of rooms that the config keys by name."""

from __future__ import annotations

import contextlib

from slack_sdk.web.async_client import AsyncWebClient

from loopfuse.channels.slack.api import RefusedError, call
from loopfuse.channels.slack.settings import SlackSettings
from loopfuse.channels.slack.text import Raw
from loopfuse.sdk import Account, RetryError

# Asked for apart, because Slack refuses a whole listing when one kind's scope is missing.
_SCOPES = {"public_channel": "channels:read", "private_channel": "groups:read"}
_PAGE = 999


class RoomNames:
    def __init__(self, client: AsyncWebClient, account: Account[SlackSettings]) -> None:
        self._client = client
        self._account = account
        self._wanted: dict[str, list[str]] = {}  # Slack's name -> its spellings in the config
        for key in account.named_rooms:
            self._wanted.setdefault(key.removeprefix("#").casefold(), []).append(key)
        self._asked: set[str] = set()
        self._is_listed = False

    async def resolve(self) -> None:
        if self._is_listed:
            return
        missing = []
        for kind, scope in _SCOPES.items():
            try:
                await self._list(kind)
            except RefusedError:
                missing.append(scope)
        self._is_listed = True
        fix = f"give the app {' and '.join(missing)}" if missing else "invite the bot if it is private"
        for keys in self._wanted.values():
            self._account.warn(f"cannot find the room {keys[0]!r}: write its id (C...), or {fix}")

    async def resolve_if_new(self, conversation: str) -> None:
        """A room that the bot has since been invited to may be one of those not found."""
        if self._wanted and conversation not in self._asked:
            with contextlib.suppress(RetryError):
                with contextlib.suppress(RefusedError):
                    found = await call(self._client.conversations_info(channel=conversation))
                    self._match(found.get("channel", {}))
                self._asked.add(conversation)

    async def _list(self, kind: str) -> None:
        cursor = None
        while self._wanted:
            page = await call(
                self._client.conversations_list(types=kind, exclude_archived=True, limit=_PAGE, cursor=cursor)
            )
            for room in page["channels"] or ():
                self._match(room)
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return

    def _match(self, room: Raw) -> None:
        for key in self._wanted.pop(room.get("name", "").casefold(), ()):
            self._account.room_resolved(key, room["id"])
