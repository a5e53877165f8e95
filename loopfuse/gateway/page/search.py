"""The page's filter."""

from __future__ import annotations

from collections.abc import Iterable


class Search:
    """Each word must be part of one of the names, in any case."""

    def __init__(self, text: str) -> None:
        self._words = set(text.casefold().split())

    def finds(self, names: Iterable[str | None]) -> bool:
        if not self._words:
            return True
        text = " ".join(filter(None, names)).casefold()
        return all(word in text for word in self._words)
