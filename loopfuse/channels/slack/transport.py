"""One account's link to its workspace."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from functools import partial

from loopfuse.channels.slack.api import Identity, RefusedError, call, log_in, new_client
from loopfuse.channels.slack.delivery import Webhook, receive_by_socket
from loopfuse.channels.slack.events import EventReader
from loopfuse.channels.slack.rooms import RoomNames
from loopfuse.channels.slack.settings import SlackSettings
from loopfuse.channels.slack.text import Raw, reply_markup
from loopfuse.sdk import Account, Facts, Outgoing, RetryError, SendError, Transport

MAX_WAITING = 10_000
_LOOKUP_SECONDS = 5.0  # every later message waits behind a look-up
_REVOCATIONS = ("app_uninstalled", "tokens_revoked")
_SEND_FIXES = {
    "missing_scope": "; give the app chat:write and reinstall it",
    "not_in_channel": "; invite the bot to that channel",
}


class SlackTransport(Transport):
    def __init__(self, account: Account[SlackSettings]) -> None:
        self._account = account
        self._client = new_client(account.settings)
        self._rooms = RoomNames(self._client, account)
        self._reader = EventReader(account.id, account.channel)
        # Acknowledged but not handed over. Kept across reconnects, as Slack will not send them again.
        self._unread: deque[Raw] = deque()
        self._has_unread = asyncio.Event()
        self._warn_once = partial(account.warn, once=True)

    async def run(self) -> None:
        me = await log_in(self._client)
        await self._rooms.resolve()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._hand_over(me))
            # Not a second task: if one fails after this block's end, Python 3.11 leaves ours marked cancelled.
            await self._receive(me)

    async def _receive(self, me: Identity) -> None:
        settings, connected = self._account.settings, partial(self._account.connected, me.user)
        if settings.mode == "socket":
            assert settings.app_token is not None
            await receive_by_socket(
                self._client,
                settings.app_token.get_secret_value(),
                self._take,
                connected,
                self._account.disconnected,
            )
        else:
            assert settings.signing_secret is not None
            problem = (
                "refused a request with a bad signature; if it was Slack's, check signingSecret and the clock"
            )
            webhook = Webhook(
                settings.signing_secret.get_secret_value(), self._take, partial(self._warn_once, problem)
            )
            async with self._account.listen(settings.webhook_path, webhook.handle):
                connected()
                await asyncio.Future()

    def _take(self, payload: Raw) -> bool:
        if len(self._unread) >= MAX_WAITING:
            self._warn_once(f"has {MAX_WAITING} events waiting, and leaves further ones for Slack to retry")
            return False
        if isinstance(event := payload.get("event"), dict):
            self._unread.append(event)
            self._has_unread.set()
        return True

    async def _hand_over(self, me: Identity) -> None:
        while True:
            while self._unread:
                facts = await self._read(self._unread[0], me)
                event = self._unread.popleft()
                if facts is not None:
                    await self._account.receive(facts)
                elif event.get("type") in _REVOCATIONS:
                    await log_in(self._client)  # the token may have been a user's, and not ours
            self._has_unread.clear()
            await self._has_unread.wait()

    async def _read(self, event: Raw, me: Identity) -> Facts | None:
        try:
            if (bot_id := self._reader.unknown_bot(event)) and bot_id != me.bot_id:
                self._reader.learn(bot_id, await self._user_of(bot_id))
            facts = self._reader.read(event, me.user, me.bot_id, me.team)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            self._warn_once("skipped an event that is not in Slack's format")
            return None
        if facts is not None and not facts.is_direct:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    await self._rooms.resolve_if_new(facts.conversation)
        return facts

    async def _user_of(self, bot_id: str) -> str | None:
        """None without the users:read scope, and for webhooks and workflows."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                found = await call(self._client.bots_info(bot=bot_id))
        except (RefusedError, RetryError, TimeoutError):
            return None
        user: str | None = (found["bot"] or {}).get("user_id")
        return user

    async def send(self, message: Outgoing) -> str | None:
        request = self._client.chat_postMessage(
            channel=message.to.conversation,
            thread_ts=message.to.thread,
            text=reply_markup(message),
            mrkdwn=False,
            # A preview makes Slack fetch whatever URL a responder was talked into writing.
            unfurl_links=False,
            unfurl_media=False,
        )
        try:
            return str((await call(request))["ts"])
        except RefusedError as error:
            raise SendError(f"Slack answered {error}{_SEND_FIXES.get(str(error), '')}") from None
        except RetryError as error:
            raise SendError(f"{error}; not sent again, as it may have been posted") from None
