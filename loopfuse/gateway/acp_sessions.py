"""The sessions that an ACP agent remembers."""

from __future__ import annotations

from dataclasses import dataclass

from loopfuse.core.limits.refusal import Clock
from loopfuse.core.table import BoundedTable

MAX_SESSIONS = 5_000
IDLE_SECONDS = 24 * 3600


@dataclass(slots=True)
class _Session:
    expires: float
    held_until: float = float("-inf")
    was_used: bool = False


class Sessions:
    """When it is full, a session that has long been idle makes room."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._table: BoundedTable[str, _Session] = BoundedTable(MAX_SESSIONS)

    def __contains__(self, session_id: str) -> bool:
        session = self._table.get(session_id)
        return session is not None and session.expires > self._clock()

    def touch(self, session_id: str) -> None:
        """Remember the session, as used just now."""
        now = self._clock()
        if session := self._table.get(session_id):
            session.expires = now + IDLE_SECONDS
        else:
            self._table.add(session_id, _Session(now + IDLE_SECONDS), now)
