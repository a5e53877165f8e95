from __future__ import annotations

import asyncio

from loopfuse.channels.local.chat import LocalChat
from loopfuse.channels.local.terminal import Terminal
from loopfuse.sdk import Account, Channel, Outgoing, Settings, Transport


class LocalChannel(Channel[Settings]):
    """Given a chat, it serves that one. Otherwise it makes its own and seats the terminal's user in it."""

    settings = Settings
    open_by_default = True

    def __init__(self, chat: LocalChat | None = None) -> None:
        self.chat = chat or LocalChat()
        self._terminal = None if chat else Terminal(self.chat)

    def transport(self, account: Account[Settings]) -> Transport:
        return LocalTransport(account, self.chat, self._terminal)


class LocalTransport(Transport):
    def __init__(self, account: Account[Settings], chat: LocalChat, terminal: Terminal | None) -> None:
        self._account = account
        self._chat = chat
        self._terminal = terminal

    async def run(self) -> None:
        with self._chat.joined(self._account):
            self._account.connected(self._account.id)
            if self._terminal is not None:
                self._terminal.attach()
            await asyncio.Future()

    async def send(self, message: Outgoing) -> str:
        post = await self._chat.post(
            self._account.id,
            message.text,
            mentions=message.mentions,
            room=message.to.conversation,
            thread=message.to.thread,
            from_bot=True,
        )
        return post.id
