"""A reply can outlast the transport that heard its message. It then leaves through the next one."""

from __future__ import annotations

import asyncio
from typing import Any

from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply, SendError
from loopfuse.sdk.account import AccountState, SupervisedAccount


class ReplaceableAccount(SupervisedAccount):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sending = 0  # replies that the transport is posting
        self._is_retired = False
        self._successor: ReplaceableAccount | None = None
        self._replaced = asyncio.Event()
        self._settled = asyncio.Event()  # it has connected, or never will

    def retire(self) -> None:
        """From now on replies wait for `hand_over`."""
        self._is_retired = True
        self._settled.set()

    def hand_over(self, successor: ReplaceableAccount | None) -> None:
        self.retire()
        self._successor = successor if successor and successor.config.enabled else None
        self._replaced.set()

    def connected(self, user_id: str) -> None:
        super().connected(user_id)
        self._settled.set()

    def enter(self, state: AccountState, problem: str | None = None) -> None:
        super().enter(state, problem)
        if state in (AccountState.FAILED, AccountState.STOPPED):
            self._settled.set()

    async def send(self, to: Facts, reply: Reply) -> str | None:
        account = await self._current()
        account.sending += 1
        try:
            return await SupervisedAccount.send(account, to, reply)
        finally:
            account.sending -= 1

    async def _current(self) -> ReplaceableAccount:
        account = self
        while account._is_retired:
            await account._replaced.wait()
            if account._successor is None:
                raise SendError("its account was removed or switched off")
            account = account._successor
            await account._settled.wait()
        if account is not self:
            if account.health.state in (AccountState.FAILED, AccountState.STOPPED):
                raise SendError("its account has stopped")
            if self.health.user_id not in (None, account.health.user_id):
                raise SendError("its account is now another bot")
        return account
