"""A channel with no platform behind it, for tests of responders and configs."""

from __future__ import annotations

import asyncio

from loopfuse.core.facts import Facts
from loopfuse.sdk.channel import Account, Channel, Outgoing, Settings, Transport


class RecordingChannel(Channel[Settings]):
    """Hears what `deliver` is given, and keeps what it is asked to post in `sent`.

    Run it with `Supervisor(dispatcher, Plugins({name: channel}))`. An account's user id is its account id.
    """

    settings = Settings

    def __init__(self) -> None:
        self.sent: list[Outgoing] = []
        self.accounts: dict[str, Account[Settings]] = {}  # those that are running

    def transport(self, account: Account[Settings]) -> Transport:
        return _RecordingTransport(self, account)

    async def deliver(self, facts: Facts) -> None:
        """Hand `facts` to the account that they name. `dispatcher.drain()` waits for the answer."""
        if facts.account not in self.accounts:
            raise LookupError(f"the account {facts.account!r} is not running; these are: {[*self.accounts]}")
        await self.accounts[facts.account].receive(facts)


class _RecordingTransport(Transport):
    def __init__(self, channel: RecordingChannel, account: Account[Settings]) -> None:
        self._channel = channel
        self._account = account

    async def run(self) -> None:
        self._channel.accounts[self._account.id] = self._account
        self._account.connected(self._account.id)
        try:
            await asyncio.Future()
        finally:
            del self._channel.accounts[self._account.id]

    async def send(self, message: Outgoing) -> str:
        self._channel.sent.append(message)
        return message.key
