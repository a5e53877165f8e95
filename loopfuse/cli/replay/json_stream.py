"""Walks a JSON document one record at a time, since an export of a million messages is a gigabyte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

MAX_RECORD_CHARACTERS = 16 << 20
TOO_LARGE = f"a record is over {MAX_RECORD_CHARACTERS >> 20} million characters"

_CHUNK = 1 << 16
# An error this near the end of what has been read may only be a word, number or escape that was cut.
_LONGEST_TOKEN = 16
_SPACE = re.compile(r"[ \t\r\n]*")
_decode = json.JSONDecoder(strict=False).raw_decode


class Damaged(Exception):
    """The document cannot be followed past this line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class JsonStream:
    def __init__(self, source: TextIO) -> None:
        self._source = source
        self._text = ""
        self._at = self._value_at = 0
        self._line, self._counted = 1, 0  # the line at a place in `_text`

    @property
    def line(self) -> int:
        """Where the last value began."""
        return self._line_at(self._value_at)

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            self._value_at = self._at
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not is_cut:
                    raise Damaged(self._line_at(error.pos), f"invalid JSON: {error.msg}") from None
                if not self._read_more():
                    raise Damaged(self.line, "invalid JSON: the file ends inside this record") from None
            except (ValueError, RecursionError):
                raise Damaged(self.line, "a record is nested too deeply, or has a huge number") from None
            else:
                if end <= len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    self._at = end
                    return value

    def items(self) -> Iterator[Any]:
        """The values of the list that comes next."""
        for _ in self._entries("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[Any]:
        """The keys of the object that comes next. The caller reads each one's value."""
        for _ in self._entries("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def skip(self) -> None:
        if self.peek() != "[":
            self.value()
            return
        for _ in self.items():
            pass

    def finish(self) -> None:
        if self.peek():
            raise Damaged(self._line_at(self._at), "invalid JSON: more follows the end of the document")

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        # This lets by a comma after the last entry, as is left when someone deletes records by hand.
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._at += 1

    def _take(self, sign: str) -> None:
        if (found := self.peek()) != sign:
            problem = f"expected {sign!r}" if found else "the file ends too soon"
            raise Damaged(self._line_at(self._at), f"invalid JSON: {problem}")
        self._at += 1

    def _line_at(self, place: int) -> int:
        self._line += self._text.count("\n", self._counted, place)
        self._counted = max(place, self._counted)
        return self._line

    def _read_more(self) -> bool:
        unread = len(self._text) - self._at
        if unread > MAX_RECORD_CHARACTERS:
            raise Damaged(self._line_at(self._at), TOO_LARGE)
        # Doubling, so that a long record is not parsed again for every chunk.
        more = self._source.read(max(_CHUNK, min(unread, MAX_RECORD_CHARACTERS - unread)))
        if more:
            self._line_at(self._at)
            self._text = self._text[self._at :] + more
            self._at = self._value_at = self._counted = 0
        return bool(more)
