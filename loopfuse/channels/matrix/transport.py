"""One account's link to its homeserver."""

from __future__ import annotations

import asyncio
import hashlib
import uuid
from collections import deque
from typing import Any

import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix import timeline
from loopfuse.channels.matrix.client import HomeserverError, call, new_client
from loopfuse.channels.matrix.content import reply_content
from loopfuse.channels.matrix.encryption import EXTRA_MISSING, exchange_keys, prepare_encryption
from loopfuse.channels.matrix.events import EventReader, RawEvent
from loopfuse.channels.matrix.login import log_in
from loopfuse.channels.matrix.rooms import RoomDirectory
from loopfuse.channels.matrix.settings import MatrixSettings
from loopfuse.sdk import Account, Facts, Outgoing, SendError, TemporarySendError, Transport, retry_send

_LONG_POLL_MS = 30_000
_SYNC_DEADLINE_SECONDS = 300  # nio sets none on a sync that is not a long poll


class MatrixTransport(Transport):
    def __init__(self, account: Account[MatrixSettings]) -> None:
        self._account = account
        self._client = new_client(account.settings)
        self._rooms = RoomDirectory(self._client, account)
        self._reader = EventReader(account.id, account.channel)
        # Synced but not handed over. Kept across reconnects, as the sync token has already moved on.
        self._unread: deque[tuple[str, nio.Timeline, str]] = deque()
        # The rate limit is per user, so replies wait it out in turn. nio also cannot share keys twice at once.
        self._sending = asyncio.Lock()

    async def run(self) -> None:
        await log_in(self._client, self._account)
        await prepare_encryption(self._client, self._account)
        await self._sync(wait_ms=0)
        await self._rooms.resolve_names()
        self._account.connected(self._client.user_id)
        invitations = list(self._client.invited_rooms)
        while True:
            await self._hand_over()
            await self._rooms.answer_invitations(invitations)
            invitations = list((await self._sync(_LONG_POLL_MS)).rooms.invite)

    async def _sync(self, wait_ms: int) -> nio.SyncResponse:
        since = self._client.next_batch
        async with asyncio.timeout(_SYNC_DEADLINE_SECONDS):
            sync = await call(self._client.sync(wait_ms, _sync_filter(first=not since)))
        self._rooms.update(sync)
        if since:  # the first sync only finds our place: what it holds is history
            self._unread.extend((room_id, news.timeline, since) for room_id, news in sync.rooms.join.items())
        try:
            await exchange_keys(self._client)
        except HomeserverError as error:
            if error.temporary:
                raise
            # Other rooms still work.
            self._account.warn(f"cannot exchange encryption keys: {error}", once=True)
        return sync

    async def _hand_over(self) -> None:
        while self._unread:
            room_id, room_timeline, since = self._unread[0]
            await self._rooms.resolve_names_if_new(room_id)
            events = await timeline.new_events(self._client, self._account, room_id, room_timeline, since)
            messages = [facts for event in events if (facts := await self._read(event, room_id))]
            # Nothing below can fail, so a reconnect repeats either all of this room's batch or none of it.
            self._unread.popleft()
            for facts in messages:
                await self._account.receive(facts)

    async def _read(self, event: RawEvent, room_id: str) -> Facts | None:
        me = self._client.user_id
        if original := self._reader.missing_original(event, room_id):
            self._reader.read(await timeline.fetch_event(self._client, room_id, original), room_id, me)
        member = self._client.rooms[room_id].users.get(me)
        facts = self._reader.read(event, room_id, me, display_name=member and member.display_name)
        if facts is None:
            return None
        facts.is_direct = await self._rooms.is_direct(room_id)
        if event["type"] == "m.room.encrypted":
            cause = (
                "its sender shared no key with this device" if self._client.olm else self._why_no_encryption()
            )
            self._account.warn(f"cannot decrypt a message in {room_id!r}: {cause}", once=True)
        return facts

    async def send(self, message: Outgoing) -> str | None:
        return await retry_send(lambda: self._attempt(message))

    async def _attempt(self, message: Outgoing) -> str:
        # With the same id, the homeserver posts once however often a lost answer makes us ask.
        transaction = hashlib.sha256(message.key.encode()).hexdigest()
        try:
            async with self._sending:
                return await self._post(message.to.conversation, reply_content(message), transaction)
        except HomeserverError as error:
            raise (TemporarySendError if error.temporary else SendError)(str(error)) from None

    async def _post(self, room_id: str, content: dict[str, Any], transaction: str) -> str:
        client = self._client
        room = client.rooms.get(room_id)
        if room is None:
            raise SendError("the account is not in that room")
        if room.encrypted and client.olm is None:  # nio would post it in the clear
            raise SendError(f"the room is encrypted, and {self._why_no_encryption()}")
        try:
            if room.encrypted and client.should_query_keys:
                await call(client.keys_query())
            response = await call(
                client.room_send(
                    room_id, "m.room.message", content, transaction, ignore_unverified_devices=True
                )
            )
        except HomeserverError:
            if client.olm:  # nio takes the room key for shared even if sharing it failed
                client.invalidate_outbound_session(room_id)
            raise
        finally:
            client.sharing_session.pop(room_id, None)  # left by a failed key claim, it would block for ever
        return str(response.event_id)

    def _why_no_encryption(self) -> str:
        if self._account.settings.encryption is False:
            return "this account has encryption: false"
        if not self._client.config.encryption_enabled:
            return EXTRA_MISSING
        return "this device cannot use encryption, as logged when it connected"

    async def close(self) -> None:
        await self._client.close()
        if self._client.store:
            self._client.store.database.close()


def _sync_filter(*, first: bool) -> dict[str, Any]:
    nothing = {"not_types": ["*"]}
    events: dict[str, Any] = {"types": timeline.TIMELINE_TYPES, "limit": timeline.PAGE}
    if first:
        # Synapse gives a repeated request the same answer for two minutes. After a quick restart that would
        # be the old place, and messages would be answered again, so this request is made unique.
        events = {"limit": 0, "not_types": [uuid.uuid4().hex]}
    return {
        "presence": nothing,
        "account_data": {"types": ["m.direct"]},
        "room": {
            "timeline": events,
            "state": {"types": timeline.STATE_TYPES},
            "ephemeral": nothing,
            "account_data": nothing,
        },
    }
