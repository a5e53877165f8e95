"""A bounded table whose entries can be locked, and which fails closed when it is full of locks."""

from __future__ import annotations

from bisect import insort
from typing import Generic

from loopfuse.core.table import BoundedTable, EntryT, KeyT
from loopfuse.core.window import new_window, slide

CAPACITY = 10_000


class LockTable(Generic[KeyT, EntryT]):
    """A lock is never lifted early. Not thread-safe."""

    __slots__ = ("_ends", "entries")

    def __init__(self, capacity: int) -> None:
        self.entries: BoundedTable[KeyT, EntryT] = BoundedTable(capacity)
        self._ends = new_window()  # when each lock ends, to tell a full table without adding to it

    def find(self, key: KeyT, now: float) -> tuple[EntryT | None, float]:
        """The key's entry, and the seconds that it must wait: for its own lock, or for room."""
        self.entries.prune(key, now)
        entry = self.entries.get(key)
        if entry is not None:
            return entry, max(entry.held_until - now, 0.0)
        return None, self._ends[0] - now if self.is_full(now) else 0.0

    def is_full(self, now: float) -> bool:
        return slide(self._ends, now, 0) >= self.entries.capacity

    def add(self, key: KeyT, entry: EntryT, now: float) -> None:
        """Add under a key for which `find` gave no entry and no wait."""
        # Some lock has ended, but each try looks at only a few.
        while not self.entries.add(key, entry, now):
            pass

    def lock(self, key: KeyT, entry: EntryT, until: float, now: float) -> None:
        entry.held_until = entry.expires = until
        self.entries.hold(key, now)
        slide(self._ends, now, 0)
        insort(self._ends, until)

    def locks(self, now: float) -> list[tuple[KeyT, float]]:
        """Each locked key, with the seconds left."""
        return [
            (key, entry.held_until - now) for key, entry in self.entries.items() if entry.held_until > now
        ]
