"""The overlay: what was changed by RPC, kept as a JSON merge patch beside the operator's file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from loopfuse.core.config.document import Document, Table, absolute, parse_table, read_document, read_text
from loopfuse.core.config.problems import ConfigError, KeyPath, located

ABSENT: Any = object()


@dataclass(frozen=True)
class Layers:
    base: Document  # the operator's file and its includes
    overlay: Path
    patch: Table | None  # None while there is no overlay file

    @cached_property
    def document(self) -> Document:
        if self.patch is None:
            return self.base
        return Document(patched(self.base.root, self.patch), (*self.base.files, self.overlay))


def overlay_path(config: str | os.PathLike[str]) -> Path:
    return Path(f"{absolute(Path(), config)}.overlay.json")


def read_layers(path: str | os.PathLike[str]) -> Layers:
    return with_overlay(read_document(path), overlay_path(path))


def with_overlay(base: Document, overlay: Path, read: Callable[[Path], str] = read_text) -> Layers:
    return Layers(base, overlay, parse_table(read(overlay), overlay) if os.path.exists(overlay) else None)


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
            # Deleting a key from a room or an account that is gone must not bring that entry back.
            if new or new == value:
                result[key], result.files[key] = new, patch.files[key]
    return result


def patch_between(old: Mapping[str, Any], new: Mapping[str, Any], path: KeyPath = ()) -> dict[str, Any]:
    """The least patch that turns `old` into `new`. Raises `ConfigError` for a null, which none can set."""
    patch: dict[str, Any] = {key: None for key in old if key not in new}
    for key, value in new.items():
        before = old.get(key, ABSENT)
        if same(before, value):
            continue
        if value is None:
            raise ConfigError(located(None, (*path, key), "is null; give it a value, or leave the key out"))
        if isinstance(value, Mapping):
            value = patch_between(before if isinstance(before, Mapping) else {}, value, (*path, key))
        patch[key] = value
    return patch


def changes(old: Any, new: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any, Any]]:
    """Each place where two trees differ, with both values. A missing one is `ABSENT`."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif not same(old, new):
        yield path, old, new


def same(one: Any, other: Any) -> bool:
    return one is other or (ABSENT not in (one, other) and canonical(one) == canonical(other))


def canonical(value: Any) -> str:
    """Text to compare values by. To `==`, true is 1 and NaN is not itself."""
    return json.dumps(value, sort_keys=True)
