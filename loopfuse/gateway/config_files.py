"""The files behind the service's config, and whether any has been saved since it was read."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from loopfuse.core.config.document import Document, Table, read_document, read_text
from loopfuse.core.config.overlay import Layers, overlay_path, with_overlay
from loopfuse.core.config.overlay_file import Overlay, overlay_text
from loopfuse.core.config.problems import ConfigError
from loopfuse.gateway.credentials import secret_file
from loopfuse.gateway.state_files import write_atomically

log = logging.getLogger("loopfuse.config")

Stamp = tuple[int, ...] | None
Stamps = dict[Path, Stamp]


class ConfigFiles:
    """Files are known by path and never by handle, so a save by rename or a swapped link shows too."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.overlay = overlay_path(path) if path else secret_file().with_name("overlay.json")
        self.as_read: Stamps = {}
        self._unsaved: tuple[Stamp, Overlay] | None = None

    def read(self) -> Layers:
        """Raises `ConfigError`. The files that it tried are watched even then, so that a fix is seen."""
        self.as_read = {self.overlay: _stamp(self.overlay)}
        base = read_document(self.path, self._read_text) if self.path else Document(Table(), ())
        if self._unsaved and self._unsaved[0] == self.as_read[self.overlay]:
            return Layers(base, self.overlay, self._unsaved[1])
        return with_overlay(base, self.overlay, self._read_text)

    def as_now(self) -> Stamps:
        return {file: _stamp(file) for file in list(self.as_read)}

    def write_overlay(self, text: str) -> None:
        write_atomically(self.overlay, text)
        self.as_read[self.overlay] = _stamp(self.overlay)

    def settle(self, layers: Layers) -> None:
        """Save what the overlay has learnt of the file, or failing that remember it for later reads."""
        settled, stamp = layers.settled(), self.as_read[self.overlay]
        # An overlay that was saved since it was read is about to be read again.
        if settled is None or settled == layers.overlay or _stamp(self.overlay) != stamp:
            return
        try:
            self.write_overlay(overlay_text(settled))
        except (OSError, ConfigError) as error:
            self._unsaved = stamp, settled
            why = error.strerror if isinstance(error, OSError) else error
            log.warning("cannot note in %s that the config file was edited (%s)", self.overlay, why)

    def _read_text(self, file: Path) -> str:
        # First, so that a write that lands during the read counts as a change.
        self.as_read[file] = _stamp(file)
        return read_text(file)


def _stamp(file: Path) -> Stamp:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
