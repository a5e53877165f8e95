"""The overlay's format on disk."""

from __future__ import annotations

import json
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from loopfuse.core.config.document import MAX_FILE_BYTES, MAX_NESTING, parse_table
from loopfuse.core.config.keys import ClosedBlock, Flag, must_be
from loopfuse.core.config.patches import NOT_FINITE, is_finite, same
from loopfuse.core.config.problems import ConfigError, Problems, located
from loopfuse.core.config.validation import validate

VERSION = 1


class Entry(ClosedBlock):
    path: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_NESTING), must_be("a list of keys")]
    value: Any = Field(repr=False)  # None deletes the key
    replaced: str | None = None  # a digest of what the file had there; None if it had nothing
    parents: int = 0  # how many of the objects above the key the file had
    ignored: Flag = False


class Overlay(ClosedBlock):
    # So that digests can be neither looked up nor compared between two overlays.
    salt: str = Field(default_factory=lambda: secrets.token_hex(16), pattern="^[0-9a-f]{32}$")
    entries: tuple[Entry, ...] = ()


def parse_overlay(text: str, file: Path) -> Overlay:
    """Raises `ConfigError`."""
    table = parse_table(text, file)
    if not table:
        return Overlay()
    if not same(table.pop("version", None), VERSION):
        fix = "use the loopfuse that wrote it, or delete it to undo every change made by RPC"
        raise ConfigError(located(file, (), f"is not in overlay format version {VERSION}; {fix}"))
    problems = Problems(lambda path: file)
    if "salt" not in table:
        problems.error(("salt",), "is missing; restore it, or delete the overlay")
    if not is_finite(table):
        problems.error(("entries",), NOT_FINITE)
    overlay = validate(Overlay, table, (), problems)
    problems.raise_errors()
    assert overlay is not None
    return overlay


def overlay_text(overlay: Overlay) -> str:
    """One entry to a line. Raises `ConfigError` if it would be too large to read back."""
    lines = (f"\n  {json.dumps(entry.model_dump(exclude_defaults=True))}" for entry in overlay.entries)
    text = f'{{"version": {VERSION}, "salt": "{overlay.salt}", "entries": [{",".join(lines)}\n]}}\n'
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(
            f"the overlay would be larger than {MAX_FILE_BYTES >> 20} MB; edit the config file instead"
        )
    return text
