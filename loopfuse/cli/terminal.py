"""Plain text for a terminal. Names from chat can neither steer it nor break out of a command."""

from __future__ import annotations

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))
_GAP = "  "


def width() -> int:
    return shutil.get_terminal_size().columns


def visible(text: str) -> str:
    """With backslash escapes for control characters, and for those that the terminal cannot show."""
    encoding = sys.stdout.encoding or "utf-8"
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return printable.encode(encoding, "backslashreplace").decode(encoding)


def duration(ms: float) -> str:
    """Its two largest units, such as "4m 59s"."""
    left, parts = max(-int(-ms // 1000), 0), list[str]()
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def paragraph(text: str, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(width(), indent, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(visible(text))


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[Sequence[str]] = ()
) -> Iterator[str]:
    """Columns if they fit, and otherwise a line for each cell, so that no id is cut. Notes follow their row."""
    if not rows:
        return
    shown = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    head, *body = ([visible(row[column]) for column in shown] for row in (headings, *rows))
    widths = [max(map(cell_len, column)) for column in zip(head, *body, strict=True)]
    fits = sum(widths) + len(_GAP) * len(widths) <= width()
    if fits:
        yield _aligned(head, widths)
    for number, cells in enumerate(body):
        if fits:
            yield _aligned(cells, widths)
        else:
            yield from [""] * (number > 0)
            pairs = (pair for pair in zip(head, cells, strict=True) if pair[1])
            yield from (_aligned(pair, [max(map(len, head)), 0]) for pair in pairs)
        yield from notes[number] if notes else ()


def command(words: Sequence[str], indent: str) -> list[str]:
    """Lines to paste into a POSIX shell, broken only between words."""
    lines = [indent + _quoted(words[0])]
    for word in map(_quoted, words[1:]):
        if cell_len(f"{lines[-1]} {word} \\") <= width():
            lines[-1] += f" {word}"
        else:
            lines[-1] += " \\"
            lines.append(indent + _GAP + word)
    return lines


def can_be_typed(text: str) -> bool:
    """No command line can hold a NUL or half of a surrogate pair."""
    return not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in text)


def _quoted(word: str) -> str:
    option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    if visible(value) == value:
        return option + equals + shlex.quote(value)
    data = value.encode(errors="surrogateescape")
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\!" else f"\\x{byte:02x}" for byte in data)
    return f"{option}{equals}$'{''.join(escaped)}'"


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (cell + " " * (size - cell_len(cell)) for cell, size in zip(cells, widths, strict=True))
    return (_GAP + _GAP.join(padded)).rstrip()
