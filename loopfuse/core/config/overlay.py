"""The overlay: what was changed by RPC, kept beside the operator's file.

The later edit wins. Each entry records how the file stood at its key, and applies only while it stands so.
"""

from __future__ import annotations

import hmac
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from loopfuse.core.config.document import Document, Table, absolute, read_document, read_text
from loopfuse.core.config.keys import Responder
from loopfuse.core.config.overlay_file import Entry, Overlay, parse_overlay
from loopfuse.core.config.patches import ABSENT, NOT_FINITE, canonical, changes, is_finite, patched, same
from loopfuse.core.config.problems import ConfigError, KeyPath, located
from loopfuse.core.config.validation import keys_of

_IGNORED = "the change made by RPC is ignored: this key or its parent was later edited in the config file"


@dataclass(frozen=True)
class Layers:
    base: Document  # the operator's file and its includes
    file: Path
    overlay: Overlay | None  # None while `file` does not exist

    @cached_property
    def in_force(self) -> list[Entry]:
        return [entry for entry in self._open_entries if self._stands(entry)]

    @cached_property
    def overtaken(self) -> list[Entry]:
        """Not yet marked as ignored. One whose value the operator has copied into the file is no loss."""
        return [entry for entry in self._open_entries if not (self._stands(entry) or self._agrees(entry))]

    @cached_property
    def document(self) -> Document:
        if self.overlay is None:
            return self.base
        patch = Table()
        for entry in self.in_force:
            patch.merge(_nested(entry, self.file))
        warnings = tuple(map(self._notice, self.overtaken))
        return Document(patched(self.base.root, patch), (*self.base.files, self.file), warnings)

    def earlier_notices(self) -> list[str]:
        """What a gateway has logged already, and the document therefore no longer warns of."""
        return [self._notice(entry) for entry in self._marked]

    def overlay_for(self, wanted: Mapping[str, Any]) -> Overlay:
        """Only what differs from the file, so that its secrets are not copied. Ignored entries are left out."""
        salt = (self.overlay or Overlay()).salt
        entries = (
            Entry(path=path, value=value, replaced=self._digest(path, salt), parents=self._find(path)[0])
            for at, _, new in changes(self.base.root, wanted)
            for path, value in _leaves(at, new)
        )
        return Overlay(salt=salt, entries=tuple(sorted(entries, key=lambda entry: entry.path)))

    def settled(self) -> Overlay | None:
        """An overlay that gives the same config, and has taken note of the file as it is now.

        What is ignored stays so if the file goes back, and a parent that the file has gained counts as one
        that existed.
        """
        if self.overlay is None:
            return None
        marked = (Entry(path=entry.path, value=entry.value, ignored=True) for entry in self.overtaken)
        current = self.overlay_for(self.document.root)
        return Overlay(salt=current.salt, entries=(*current.entries, *self._marked, *marked))

    @property
    def _open_entries(self) -> list[Entry]:
        return [entry for entry in self.overlay.entries if not entry.ignored] if self.overlay else []

    @property
    def _marked(self) -> list[Entry]:
        return [entry for entry in self.overlay.entries if entry.ignored] if self.overlay else []

    def _notice(self, entry: Entry) -> str:
        return located(self.file, entry.path, _IGNORED)

    def _stands(self, entry: Entry) -> bool:
        assert self.overlay is not None
        parents, _ = self._find(entry.path)
        return parents >= entry.parents and self._digest(entry.path, self.overlay.salt) == entry.replaced

    def _agrees(self, entry: Entry) -> bool:
        parents, value = self._find(entry.path)
        if entry.value is None:
            return value is ABSENT
        return parents == len(entry.path) - 1 and same(value, entry.value)

    def _digest(self, path: KeyPath, salt: str) -> str | None:
        parents, value = self._find(_taken_whole(path))
        if value is ABSENT:
            return None
        return hmac.new(salt.encode(), canonical([path, parents, value]).encode(), "sha256").hexdigest()[:32]

    def _find(self, path: KeyPath) -> tuple[int, Any]:
        """How many of the key's parents the file has, and what it holds where they end."""
        parents, value = 0, self.base.root.get(str(path[0]), ABSENT)
        while parents + 1 < len(path) and isinstance(value, Mapping):
            parents += 1
            value = value.get(path[parents], ABSENT)
        return parents, value


def overlay_path(config: str | os.PathLike[str]) -> Path:
    return Path(f"{absolute(Path(), config)}.overlay.json")


def read_layers(path: str | os.PathLike[str]) -> Layers:
    return with_overlay(read_document(path), overlay_path(path))


def with_overlay(base: Document, file: Path, read: Callable[[Path], str] = read_text) -> Layers:
    return Layers(base, file, parse_overlay(read(file), file) if os.path.exists(file) else None)


def _leaves(path: KeyPath, value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A new object is set key by key, so that the operator can add others to it."""
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from _leaves((*path, key), item)
    elif value is None:
        raise ConfigError(located(None, path, "is null; give it a value, or leave the key out"))
    elif value is not ABSENT and not is_finite(value):
        raise ConfigError(located(None, path, NOT_FINITE))
    else:
        yield tuple(map(str, path)), None if value is ABSENT else value


def _taken_whole(path: KeyPath) -> KeyPath:
    """Halves of two responders make none, and one's headers must not go to the other's URL."""
    for depth, key in enumerate(path[:-1], 1):
        if key == "responder" and path[depth] in keys_of(Responder):
            return path[:depth]
    return path


def _nested(entry: Entry, file: Path) -> Table:
    inner: Any = entry.value
    for key in reversed(entry.path):
        table = Table()
        table[key], table.files[key] = inner, file
        inner = table
    return table
