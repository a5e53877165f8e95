"""A table with a hard cap that a flood of new keys cannot use to lift a cooldown or a lock."""

from __future__ import annotations

import heapq
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, Protocol, TypeVar

# More than one, so that pruning outruns adding; few, so that no call pauses.
_PRUNED_PER_ADD = 4
# A hold can be lifted early, so a long one is looked at again this often.
_RECHECK_SECONDS = 60.0


class Entry(Protocol):
    expires: float  # from then on the entry tells nothing that a new one would not
    held_until: float  # until then it is never evicted


KeyT = TypeVar("KeyT", bound=Hashable)
EntryT = TypeVar("EntryT", bound=Entry)


class BoundedTable(Generic[KeyT, EntryT]):
    """Evicts the least recently used entry that is not held. Not thread-safe.

    Held entries live apart from the rest, so finding one to evict never means scanning past them.
    Each has exactly one item in `_rechecks`, and `_scheduled` holds the keys of those items.
    """

    __slots__ = ("_held", "_holds", "_loose", "_rechecks", "_scheduled", "capacity")

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError(f"a table's capacity must be at least 1, not {capacity}")
        self.capacity = capacity
        self._loose: OrderedDict[KeyT, EntryT] = OrderedDict()
        self._held: dict[KeyT, EntryT] = {}
        self._rechecks: list[tuple[float, int, KeyT]] = []
        self._scheduled: set[KeyT] = set()
        self._holds = 0  # breaks ties in the heap, because keys need not be comparable

    def __len__(self) -> int:
        return len(self._loose) + len(self._held)

    def get(self, key: KeyT) -> EntryT | None:
        entry = self._loose.get(key)
        if entry is None:
            return self._held.get(key)
        self._loose.move_to_end(key)
        return entry

    def add(self, key: KeyT, entry: EntryT, now: float) -> bool:
        """Add under a key that `get` did not find. False when every entry is held and nothing was added."""
        self.prune(now)
        if len(self._loose) + len(self._held) >= self.capacity:
            if not self._loose:
                return False
            self._loose.popitem(last=False)
        self._loose[key] = entry
        return True

    def hold(self, key: KeyT, now: float) -> None:
        """Call after setting an entry's `held_until`."""
        entry = self._loose.pop(key, None)
        if entry is None:
            return
        self._held[key] = entry
        if key not in self._scheduled:
            self._scheduled.add(key)
            self._holds += 1
            heapq.heappush(self._rechecks, (min(entry.held_until, now + _RECHECK_SECONDS), self._holds, key))

    def discard(self, key: KeyT) -> None:
        self._loose.pop(key, None)
        self._held.pop(key, None)

    def prune(self, now: float) -> None:
        """Do a small, fixed amount of cleaning."""
        for _ in range(_PRUNED_PER_ADD):
            if not self._rechecks or self._rechecks[0][0] > now:
                break
            key = heapq.heappop(self._rechecks)[2]
            self._scheduled.remove(key)
            if key not in self._held:  # it was discarded
                continue
            entry = self._loose[key] = self._held.pop(key)
            if entry.held_until > now:
                self.hold(key, now)
            elif entry.expires <= now:
                del self._loose[key]
        for _ in range(_PRUNED_PER_ADD):
            oldest = next(iter(self._loose.values()), None)
            if oldest is None or oldest.expires > now:
                break
            self._loose.popitem(last=False)

    def held(self) -> list[tuple[KeyT, EntryT]]:
        return list(self._held.items())

    def items(self) -> list[tuple[KeyT, EntryT]]:
        # dict's own view skips the lookup per key that OrderedDict makes to keep its order.
        return [*self._held.items(), *dict.items(self._loose)]
