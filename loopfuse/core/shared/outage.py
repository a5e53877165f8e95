"""A time without the server: what to tell it afterwards, when to warn, and when to try again."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Hashable
from typing import Any

from loopfuse.core.latest import Latest
from loopfuse.core.shared.change import Change

log = logging.getLogger("loopfuse.store")

RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 8.0
# The same fault within this long of resuming is the same outage, as when a server is nearly full.
_RELAPSE_SECONDS = 10.0
_MAX_OWED = 10_000


class Outages:
    def __init__(self) -> None:
        self.retry_seconds = RETRY_SECONDS
        self._owed: Latest[Hashable, Change[Any]] = Latest(_MAX_OWED)
        self._cause: str | None = None
        self._ended_at = -math.inf
        self._is_relapse = False

    def owe(self, subject: Hashable, change: Change[Any]) -> None:
        """Keep the latest change on each subject. Call it under the guard's lock, like `take_owed`."""
        self._owed[subject] = change

    def take_owed(self) -> list[Change[Any]]:
        owed = list(self._owed.values())
        self._owed.clear()
        return owed

    def begin(self, cause: str) -> None:
        self._is_relapse = cause == self._cause and time.monotonic() - self._ended_at < _RELAPSE_SECONDS
        self._cause = cause
        if self._is_relapse:
            self.retry_seconds = min(2 * self.retry_seconds, _LONGEST_RETRY_SECONDS)
        else:
            self.retry_seconds = RETRY_SECONDS
            log.warning("guarding from this process's memory until the store is back: %s", cause)

    def end(self) -> None:
        self._ended_at = time.monotonic()
        log.log(logging.DEBUG if self._is_relapse else logging.INFO, "sharing through the store again")
