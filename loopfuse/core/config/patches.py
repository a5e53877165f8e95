"""JSON merge patches, and the differences between two configs."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from loopfuse.core.config.document import Table
from loopfuse.core.config.problems import KeyPath

ABSENT: Any = object()
NOT_FINITE = "holds NaN or an infinity, which JSON cannot carry; write a finite number"


def patched(target: Table, patch: Table) -> Table:
    """A copy of `target` in which objects are merged, null has deleted, and any other value has replaced."""
    result = Table()
    result.update(target)
    result.files.update(target.files)
    for key, value in patch.items():
        old = target.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Table) and isinstance(old, Table):
            result[key] = patched(old, value)
        else:
            new = patched(Table(), value) if isinstance(value, Table) else value
            # Deleting a key from a room or an account that does not exist must not create that entry.
            if new or new == value:
                result[key], result.files[key] = new, patch.files[key]
    return result


def changes(old: Any, new: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any, Any]]:
    """Each place where two trees differ, with both values. A missing one is `ABSENT`."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new} if old is not new else ():
            yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif not same(old, new):
        yield path, old, new


def same(one: Any, other: Any) -> bool:
    return one is other or (ABSENT not in (one, other) and canonical(one) == canonical(other))


def is_finite(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return all(map(is_finite, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, float) or math.isfinite(value)


def canonical(value: Any) -> str:
    """Text to compare values by. To `==`, true is 1 and NaN is not itself."""
    return json.dumps(value, sort_keys=True)
