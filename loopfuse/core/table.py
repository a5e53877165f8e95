"""A table with a hard cap that a flood of new keys cannot use to lift a cooldown or a lock."""

from __future__ import annotations

import heapq
from collections import OrderedDict
from collections.abc import Hashable, ItemsView
from typing import Generic, Protocol, TypeVar

# More than one, so that pruning outruns adding; few, so that no call pauses.
_PRUNED_PER_ADD = 4
_TRIED_PER_EVICTION = 32
# A hold can be lifted early, so a long one is looked at again this often.
_RECHECK_SECONDS = 60.0
# A dict rebuilds itself now and then as keys come and go. One of 150,000 entries would pause a call for 30 ms.
_ENTRIES_PER_PART = 10_000


class Entry(Protocol):
    expires: float  # from then on the entry tells nothing that a new one would not
    held_until: float  # until then it is never evicted
    was_used: bool  # the table's own note: since the entry last went to the back


KeyT = TypeVar("KeyT", bound=Hashable)
EntryT = TypeVar("EntryT", bound=Entry)


class BoundedTable(Generic[KeyT, EntryT]):
    """Evicts an entry that has long been idle and is not held. Not thread-safe.

    Using an entry only marks it, and it goes to the back when it is next in line: moving it each time would
    add a sixth to the cost of a check.
    Held entries live apart from the rest, so finding one to evict never means scanning past them.
    Each has exactly one item in `_rechecks`, and `_scheduled` holds the keys of those items.
    """

    __slots__ = ("_held", "_holds", "_loose", "_mask", "_rechecks", "_scheduled", "_size", "capacity")

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError(f"a table's capacity must be at least 1, not {capacity}")
        self.capacity = capacity
        self._size = 0
        self._mask = (1 << ((capacity - 1) // _ENTRIES_PER_PART).bit_length()) - 1
        self._loose: list[OrderedDict[KeyT, EntryT]] = [OrderedDict() for _ in range(self._mask + 1)]
        self._held: dict[KeyT, EntryT] = {}
        self._rechecks: list[tuple[float, int, KeyT]] = []
        self._scheduled: set[KeyT] = set()
        self._holds = 0  # breaks ties in the heap, because keys need not be comparable

    def __len__(self) -> int:
        return self._size

    def get(self, key: KeyT) -> EntryT | None:
        entry = self._loose[hash(key) & self._mask].get(key)  # `_part`, written out for every message's sake
        if entry is None:
            return self._held.get(key)
        entry.was_used = True
        return entry

    def add(self, key: KeyT, entry: EntryT, now: float) -> bool:
        """Add under a key that `get` did not find. False when every entry is held and nothing was added."""
        self.prune(key, now)
        part = self._part(key)
        if self._size < self.capacity:
            self._size += 1
        elif evicts := part or max(self._loose, key=len):
            del evicts[_idle_key(evicts)]
        else:
            return False
        part[key] = entry
        entry.was_used = False
        return True

    def hold(self, key: KeyT, now: float) -> None:
        """Call after setting an entry's `held_until`."""
        entry = self._part(key).pop(key, None)
        if entry is None:
            return
        self._held[key] = entry
        if key not in self._scheduled:
            self._scheduled.add(key)
            self._holds += 1
            heapq.heappush(self._rechecks, (min(entry.held_until, now + _RECHECK_SECONDS), self._holds, key))

    def discard(self, key: KeyT) -> None:
        if self._part(key).pop(key, None) is not None or self._held.pop(key, None) is not None:
            self._size -= 1

    def prune(self, near: KeyT, now: float) -> None:
        """Do a small, fixed amount of cleaning."""
        for _ in range(_PRUNED_PER_ADD):
            if not self._rechecks or self._rechecks[0][0] > now:
                break
            key = heapq.heappop(self._rechecks)[2]
            self._scheduled.remove(key)
            if key not in self._held:  # it was discarded
                continue
            entry = self._part(key)[key] = self._held.pop(key)
            if entry.held_until > now:
                self.hold(key, now)
            elif entry.expires <= now:
                self.discard(key)
        part = self._part(near)
        for _ in range(_PRUNED_PER_ADD):
            if not part:
                break
            key, first = next(iter(part.items()))
            if first.expires <= now:
                del part[key]
                self._size -= 1
            elif not _send_back_if_used(part, key, first):
                break

    def held(self) -> list[tuple[KeyT, EntryT]]:
        return list(self._held.items())

    def parts(self) -> list[ItemsView[KeyT, EntryT]]:
        """Live views, so that a caller can let go of its lock between them."""
        # dict's own view skips the lookup per key that OrderedDict makes to keep its order.
        return [dict.items(part) for part in (*self._loose, self._held)]

    def items(self) -> list[tuple[KeyT, EntryT]]:
        return [item for part in self.parts() for item in part]

    def _part(self, key: KeyT) -> OrderedDict[KeyT, EntryT]:
        return self._loose[hash(key) & self._mask]


def _send_back_if_used(part: OrderedDict[KeyT, EntryT], key: KeyT, entry: EntryT) -> bool:
    was_used, entry.was_used = entry.was_used, False
    if was_used:
        part.move_to_end(key)
    return was_used


def _idle_key(part: OrderedDict[KeyT, EntryT]) -> KeyT:
    tried = []
    for _ in range(_TRIED_PER_EVICTION):
        key, entry = next(iter(part.items()))
        if not _send_back_if_used(part, key, entry):
            return key
        tried.append(key)
    return min(tried, key=lambda key: part[key].expires)
