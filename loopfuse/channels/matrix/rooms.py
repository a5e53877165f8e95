"""The account's rooms: aliases in the config, invitations, and which rooms are direct chats."""

from __future__ import annotations

from collections.abc import Iterable

import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix.client import HomeserverError, call
from loopfuse.channels.matrix.events import RawEvent, section, string
from loopfuse.channels.matrix.settings import MatrixSettings
from loopfuse.channels.matrix.timeline import fetch_event, is_membership_of, sources
from loopfuse.sdk import Account

_MAX_PROFILE_CHANGES = 20  # looked through to find the invitation


class RoomDirectory:
    def __init__(self, client: nio.AsyncClient, account: Account[MatrixSettings]) -> None:
        self._client = client
        self._account = account
        self._resolved: set[str] = set()
        self._looked_up_for: set[str] = set()
        self._listed_as_direct: set[str] = set()
        self._memberships: dict[str, RawEvent] = {}  # our own latest, by room
        self._invited_as_direct: dict[str, bool] = {}

    def update(self, sync: nio.SyncResponse) -> None:
        for event in sync.account_data_events:
            if getattr(event, "type", None) == "m.direct":
                lists = (rooms for rooms in event.content.values() if isinstance(rooms, list))
                self._listed_as_direct = {room for rooms in lists for room in rooms if isinstance(room, str)}
        for room_id in sync.rooms.leave:
            for table in (self._client.invited_rooms, self._memberships, self._invited_as_direct):
                table.pop(room_id, None)
            self._looked_up_for.discard(room_id)
        for room_id, news in sync.rooms.join.items():
            for event in sources([*news.state, *news.timeline.events]):
                if is_membership_of(event, self._client.user_id):
                    self._memberships[room_id] = event
                    self._invited_as_direct.pop(room_id, None)

    async def is_direct(self, room_id: str) -> bool:
        """Two members are not enough, as a group room may have no more. It must have been made as a DM."""
        if len(self._client.rooms[room_id].users) > 2:
            return False
        if room_id in self._listed_as_direct:
            return True
        if room_id not in self._invited_as_direct:
            self._invited_as_direct[room_id] = await self._invitation_was_direct(room_id)
        return self._invited_as_direct[room_id]

    async def _invitation_was_direct(self, room_id: str) -> bool:
        # Only the invitation has the flag. Joining replaces it, and each new name or avatar replaces that.
        event = self._memberships.get(room_id, {})
        for _ in range(_MAX_PROFILE_CHANGES):
            before = section(event, "unsigned", "prev_content")
            if before and before.get("membership") != "join":
                return before.get("is_direct") is True
            replaced = string(section(event, "unsigned"), "replaces_state")
            if section(event, "content").get("membership") != "join" or not replaced:
                break
            event = await fetch_event(self._client, room_id, replaced)
        return section(event, "content").get("is_direct") is True

    async def resolve_names(self) -> None:
        """Look up the aliases in the config that have no room yet."""
        for name in self._account.named_rooms:
            if name not in self._resolved and (room_id := await self._room_of(name)):
                self._resolved.add(name)
                self._account.room_resolved(name, room_id)
        self._looked_up_for = set(self._memberships)

    async def resolve_names_if_new(self, room_id: str) -> None:
        """A room that was just joined may be the one that an alias was waiting for."""
        if room_id not in self._looked_up_for:
            await self.resolve_names()

    async def _room_of(self, alias: str) -> str | None:
        # Only the directory is asked: any room can give itself a name, or claim an alias.
        if alias.startswith("#"):
            try:
                return str((await call(self._client.room_resolve_alias(alias))).room_id)
            except HomeserverError as error:
                if error.status is None and error.temporary and self._is_local(alias):
                    raise
                problem = str(error)
        else:
            problem = "write its id (!...) or its alias (#name:server)"
        self._account.warn(f"cannot find the room {alias!r}: {problem}", once=True)
        return None

    def _is_local(self, alias: str) -> bool:
        """Another server's silence must not keep this account offline."""
        return bool(alias.partition(":")[2] == self._client.user_id.partition(":")[2])

    async def answer_invitations(self, room_ids: Iterable[str]) -> None:
        for room_id in list(room_ids):
            if not await self._may_join(room_id):
                fix = f'set autoJoin: "allowlist" and add {room_id!r} to autoJoinAllowlist'
                self._account.warn(f"is invited to {room_id!r} and stays out; to join, {fix}")
                continue
            try:
                await call(self._client.join(room_id))
            except HomeserverError as error:
                self._account.warn(f"cannot join {room_id!r}: {error}")

    async def _may_join(self, room_id: str) -> bool:
        settings = self._account.settings
        if settings.auto_join != "allowlist":
            return settings.auto_join == "always"
        entries = [entry.strip().removeprefix("room:") for entry in settings.auto_join_allowlist]
        if "*" in entries or room_id in entries:
            return True
        return room_id in [await self._room_of(entry) for entry in entries if not entry.startswith("!")]
