"""What is wrong with a config, and where. A message names keys and never values: any value may be a secret."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

KeyPath = tuple[str | int, ...]

_BARE_KEY = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)


class ConfigError(ValueError):
    """The config cannot be used. Each line of the message is one problem: file, key path and fix."""

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(str(self).splitlines())


def quoted(text: str) -> str:
    """`text` as a JSON string that is safe in a log line."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def dotted(path: KeyPath) -> str:
    return "".join(
        f"[{part}]" if isinstance(part, int) else f".{part if _BARE_KEY.fullmatch(part) else quoted(part)}"
        for part in path
    ).removeprefix(".")


def located(file: Path | None, path: KeyPath, message: str) -> str:
    return ": ".join(part for part in (str(file or ""), dotted(path), message) if part)


class Problems:
    """Collects errors and warnings, so that one run reports them all."""

    def __init__(self, file_of: Callable[[KeyPath], Path | None]) -> None:
        self.file_of = file_of
        self.errors: dict[KeyPath, str] = {}
        self.warnings: list[str] = []

    def error(self, path: KeyPath, message: str) -> None:
        # The first error at a key is the cause; later ones follow from it.
        self.errors.setdefault(path, message)

    def warn(self, path: KeyPath, message: str) -> None:
        self.warnings.append(located(self.file_of(path), path, message))

    def raise_errors(self) -> None:
        if self.errors:
            lines = (located(self.file_of(path), path, message) for path, message in self.errors.items())
            raise ConfigError("\n".join(lines)) from None
