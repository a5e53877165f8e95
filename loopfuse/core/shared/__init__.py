"""Shares the guard's records between processes through Redis or Valkey."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from loopfuse.core import faults
from loopfuse.core.config.problems import ConfigError
from loopfuse.core.state import State

if TYPE_CHECKING:
    from loopfuse.core.shared.store import Store


def open_store(url: str, state: State, lock: threading.Lock, clock: Callable[[], float]) -> Store:
    try:
        from loopfuse.core.shared.store import Store
    except ModuleNotFoundError as error:
        raise ConfigError(f"store.url {faults.install_hint(error.name, 'loopfuse', 'redis')}") from None
    return Store(url, state, lock, clock)
