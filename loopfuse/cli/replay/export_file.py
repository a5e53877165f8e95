"""One file of an export, as a reader sees it. Whatever cannot be read is reported with its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import Any

from loopfuse.cli.replay.files import UNREADABLE, Source, why_unreadable
from loopfuse.cli.replay.findings import Broken, Findings
from loopfuse.cli.replay.json_stream import MAX_RECORD_CHARACTERS, TOO_LARGE, Damaged, JsonStream
from loopfuse.gateway.frames import Malformed
from loopfuse.sdk import BrokenRecord

PREVIEW_RECORDS = 20
_REST_UNREAD = "; the rest of the file was not read"
_PROGRESS_RECORDS = 4096


class File:
    def __init__(self, source: Source, findings: Findings, read_to: Callable[[int], None]) -> None:
        """`read_to` is told now and then how many bytes have been read."""
        self.path = source.path
        self.damage: Broken | None = None  # what cut a preview short
        self._source = source
        self._findings = findings
        self._read_to = read_to
        self._preview: list[Any] = []

    def preview(self) -> Any:
        if not self._preview:
            self._preview.append(self._skim(None))
        return self._preview[0]

    def member(self, key: str) -> Any:
        found = self.preview()
        if isinstance(found, dict) and key not in found:
            found = self._skim(key)
        return found.get(key) if isinstance(found, dict) else None

    def each(self, take: Callable[[dict[str, Any]], object], key: str | None = None) -> None:
        with self._stopping(self._findings.add_broken), self._source.open() as text:
            stream = JsonStream(text)
            for number, record in enumerate(stream.items() if key is None else _items_at(stream, key), 1):
                try:
                    if type(record) is not dict:
                        raise BrokenRecord("expected a JSON object")
                    take(record)
                except Exception as error:
                    self.report(error, stream.line, number)
                if not number % _PROGRESS_RECORDS:
                    self._read_to(text.buffer.tell())
            stream.finish()

    def first_lines(self) -> list[str]:
        with self._stopping(self._note_damage), self._source.open() as text:
            return text.read(1 << 18).split("\n")[:PREVIEW_RECORDS]
        return []

    def each_line(self, take: Callable[[str], object]) -> None:
        with self._stopping(self._findings.add_broken), self._source.open() as text:
            for number in count(1):
                if not (line := text.readline(MAX_RECORD_CHARACTERS + 1)):
                    return
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise Damaged(number, TOO_LARGE)
                try:
                    # Files that were joined end to end each bring their byte-order mark.
                    if line := line.lstrip("\ufeff").strip():
                        take(line)
                except Exception as error:
                    self.report(error, number)
                if not number % _PROGRESS_RECORDS:
                    self._read_to(text.buffer.tell())

    def report(self, error: Exception, line: int | None = None, record: int | None = None) -> None:
        if isinstance(error, BrokenRecord | Malformed):
            problem = str(error)
        else:
            # Its text may quote the message.
            problem = f"a field is missing or has the wrong type ({type(error).__name__})"
        self._findings.add_broken(Broken(self._source.shown, line, record, problem))

    def _skim(self, until: str | None) -> Any:
        """The document with its lists cut short: as far as the key `until`, or else its first long list."""
        found: Any = None
        with self._stopping(self._note_damage), self._source.open() as text:
            stream = JsonStream(text)
            if stream.peek() == "[":
                (found := []).extend(islice(stream.items(), PREVIEW_RECORDS))
            elif stream.peek() == "{":
                found = {}
                for key in stream.keys():  # noqa: SIM118 - no dict
                    if stream.peek() != "[":
                        found[str(key)] = stream.value()
                    else:
                        items = stream.items()
                        (records := found.setdefault(str(key), [])).extend(islice(items, PREVIEW_RECORDS))
                        if until is None and len(records) == PREVIEW_RECORDS:
                            break
                        for _ in items:
                            pass
                    if key == until:
                        break
        return found

    def _note_damage(self, damage: Broken) -> None:
        self.damage = damage

    @contextmanager
    def _stopping(self, report: Callable[[Broken], None]) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            report(Broken(self._source.shown, damage.line, None, f"{damage}{_REST_UNREAD}"))
        except UNREADABLE as error:
            report(Broken(self._source.shown, None, None, f"{why_unreadable(error)}{_REST_UNREAD}"))


def _items_at(stream: JsonStream, wanted: str) -> Iterator[Any]:
    is_there = False
    for key in stream.keys():  # noqa: SIM118 - no dict
        if key == wanted:
            is_there = True
            yield from stream.items()
        else:
            stream.skip()
    if not is_there:
        raise Damaged(stream.line, f"{wanted} is missing")
