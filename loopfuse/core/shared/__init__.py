"""Shares the guard's records between processes through Redis or Valkey."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from loopfuse.core import faults
from loopfuse.core.config.problems import ConfigError
from loopfuse.core.state import State
from loopfuse.core.verdict import Verdict

if TYPE_CHECKING:
    from loopfuse.core.shared.change import Change
    from loopfuse.core.shared.store import Store


class Unreachable(Exception):
    """The server cannot be read now."""


class Tentative(NamedTuple):
    """A verdict that the store has yet to confirm, and what to do once it has."""

    change: Change[Verdict]
    conclude: Callable[[Verdict], Verdict]

    def wait(self) -> Verdict:
        return self.conclude(self.change.wait())

    async def settled(self) -> Verdict:
        try:
            verdict = await self.change.settled()
        except BaseException:  # cancelled, but a trip must still be told of
            self.change.then(self.conclude)
            raise
        return self.conclude(verdict)


def open_store(url: str, state: State, lock: threading.Lock, clock: Callable[[], float]) -> Store:
    try:
        from loopfuse.core.shared.store import Store
    except ModuleNotFoundError as error:
        raise ConfigError(f"store.url {faults.install_hint(error.name, 'loopfuse', 'redis')}") from None
    return Store(url, state, lock, clock)
