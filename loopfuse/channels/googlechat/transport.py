"""One Chat app: events in over HTTP, replies out through the API."""

from __future__ import annotations

import asyncio
import uuid
from collections import defaultdict
from functools import partial
from typing import Any

from loopfuse.channels.googlechat import events
from loopfuse.channels.googlechat.client import Client, GoogleError
from loopfuse.channels.googlechat.content import reply_body
from loopfuse.channels.googlechat.events import Post, UnreadableEvent
from loopfuse.channels.googlechat.settings import APP_ALIAS, GoogleChatSettings, numbered_user
from loopfuse.channels.googlechat.verification import Caller, Refused, Verifier
from loopfuse.sdk import (
    Account,
    AccountError,
    HttpRequest,
    HttpResponse,
    Outgoing,
    RetryError,
    SendError,
    TemporarySendError,
    Transport,
    retry_send,
)

# An empty answer posts nothing in either format. Replies go through the API, since a responder may outlast
# Chat's 30 s, and anything but a success makes Google send the event again.
_TAKEN = HttpResponse(200, b"{}", "application/json")
_DEAF = "the app hears no other app there, nor a person who does not mention it"
_LIFECYCLE = {
    "expirationReminder": "expires soon; renew it",
    "expired": f"has expired, so {_DEAF}; create it again",
    "suspended": f"is suspended, so {_DEAF}; fix the cause and reactivate it",
}


class GoogleChatTransport(Transport):
    def __init__(self, account: Account[GoogleChatSettings]) -> None:
        self._account = account
        self._client = Client(account.settings)
        self._verifier = Verifier(account.settings, self._client.certificates)
        self._user = account.settings.bot_user or APP_ALIAS
        self._is_listening = False
        self._is_direct: dict[str, bool] = {}
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._warn_once = partial(account.warn, once=True)

    async def run(self) -> None:
        try:
            await self._client.sign_in()
        except GoogleError as error:
            raise (RetryError if error.temporary else AccountError)(str(error)) from None
        for name in self._account.named_rooms:
            self._warn_once(f'the group {name!r} matches nothing; write its id, such as "spaces/AAAA1234"')
        async with self._account.listen(self._account.settings.path, self._take):
            self._is_listening = True
            try:
                self._account.connected(self._user)
                await asyncio.Future()
            finally:
                self._is_listening = False

    async def _take(self, request: HttpRequest) -> HttpResponse:
        try:
            caller = await self._verifier.caller(request.headers.get("authorization", ""))
            await self._deliver(caller, request.body)
        except Refused as refusal:
            self._warn_once(f"refused a request: {refusal}")
            return HttpResponse(401, b"unauthorized")
        except UnreadableEvent as problem:
            self._warn_once(f"cannot read an event: {problem}")
            # Pub/Sub would send it again for days.
            return _TAKEN if caller is Caller.PUBSUB else HttpResponse(400, str(problem).encode())
        except GoogleError as error:
            self._warn_once(f"asked Google to send an event again: {error}")
            return HttpResponse(503, b"try again later")
        return _TAKEN

    async def _deliver(self, caller: Caller, body: bytes) -> None:
        delivery = events.read_push(body) if caller is Caller.PUBSUB else events.read_interaction(body)
        if delivery.lifecycle in _LIFECYCLE:
            what = _LIFECYCLE[delivery.lifecycle]
            self._account.warn(f"the subscription {delivery.subscription!r} {what}")
        for post in delivery.posts:
            try:
                await self._hand_over(post)
            except UnreadableEvent as problem:
                self._warn_once(f"cannot read an event: {problem}")

    async def _hand_over(self, post: Post) -> None:
        facts = events.facts_of(post, self._account.id, self._user, self._account.channel)
        space = facts.conversation
        if post.is_direct is not None:
            self._is_direct[space] = post.is_direct
        # A Workspace event only names its space, and a DM taken for a group would get past `dmPolicy`.
        # The lock keeps a space's messages in order meanwhile.
        async with self._asking[space]:
            if space not in self._is_direct:
                try:
                    self._is_direct[space] = bool(events.is_direct(await self._client.space(space)))
                except GoogleError as error:
                    if error.temporary:
                        raise
                    self._warn_once(f"ignores messages in {space!r}: {error}")
                    return
        facts.is_direct = self._is_direct[space]
        await self._account.receive(facts)

    async def send(self, message: Outgoing) -> str | None:
        posted = await retry_send(lambda: self._attempt(message))
        self._learn_user(numbered_user(posted.get("sender", {}).get("name")))
        return str(posted["name"])

    async def _attempt(self, message: Outgoing) -> Any:
        # With the same id Chat posts once. httplib2 resends by itself when a connection drops.
        request_id = str(uuid.uuid5(uuid.NAMESPACE_URL, message.key))
        try:
            return await self._client.post(message.to.conversation, reply_body(message), request_id)
        except GoogleError as error:
            if error.temporary:
                raise TemporarySendError(str(error), error.retry_after) from None
            raise SendError(str(error)) from None

    def _learn_user(self, user: str | None) -> None:
        """No call tells an app its id, but its posts carry it. Under a wrong one it would answer itself."""
        if user is None or user == self._user:
            return
        if self._user != APP_ALIAS:
            self._warn_once(f"botUser is {self._user!r}, but this app posts as {user!r}; correct it")
        self._user = user
        if self._is_listening:
            self._account.connected(user)

    async def close(self) -> None:
        self._client.close()
