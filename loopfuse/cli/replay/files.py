"""Finds the JSON files of an export, in a folder or a zip, and opens them as text."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

MAX_ZIP_BYTES = 8 << 30
MAX_ZIP_FILES = 1_000_000
# Exports shrink about tenfold, and a log of one repeated message a hundredfold. Small zips are let be.
MAX_ZIP_RATIO, _RATIO_FROM_BYTES = 200, 64 << 20

LINE_SUFFIXES = (".jsonl", ".ndjson")
UNREADABLE = (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error)


class ReplayError(Exception):
    """Nothing can be replayed. The text names the cause and the fix."""


@dataclass(frozen=True, slots=True)
class Source:
    path: PurePosixPath  # where it would be if every zip were a folder
    shown: str
    size: int
    open_bytes: Callable[[], IO[bytes]]

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self.open_bytes() as data:
            encoding = json.detect_encoding(data.read(4))
            data.seek(0)
            # A stray byte in a name or a text must not cost the rest of the file, nor a cut one its start.
            # Escapes keep two such ids apart, but cannot hold half of a UTF-16 character.
            errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
            with io.TextIOWrapper(data, encoding, errors) as text:
                yield text


def why_unreadable(error: BaseException) -> str:
    if isinstance(error, UnicodeError):
        return "it is not valid UTF-8 or UTF-16 text"
    return getattr(error, "strerror", None) or "the zip is damaged or incomplete; download it again"


def find_sources(export: Path, zips: ExitStack) -> list[Source]:
    """`zips` keeps each zip open."""
    try:
        if export.is_dir():
            sources = [source for file in _files_in(export) for source in _sources_in(file, zips)]
        elif export.is_file():
            sources = _sources_in(export, zips)
        else:
            problem = "save it to a file first, as it is read twice" if export.exists() else "no such file"
            raise ReplayError(f"{export}: {problem}")
    except OSError as error:
        raise ReplayError(f"{error.filename or export}: {error.strerror}") from None
    if not sources:
        raise ReplayError(f"{export} holds no JSON file; export the chat as JSON")
    return sorted(sources, key=lambda source: source.shown)


def _files_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if _is_wanted(name, ".zip"))
        yield from (file for file in files if file.is_file())


def _is_wanted(name: str, *other_suffixes: str) -> bool:
    # macOS adds a hidden twin of each file to what it packs.
    return name.lower().endswith((".json", *LINE_SUFFIXES, *other_suffixes)) and not name.startswith(".")


def _sources_in(file: Path, zips: ExitStack) -> list[Source]:
    path, size = PurePosixPath(Path(os.path.abspath(file)).as_posix()), file.stat().st_size
    if file.suffix.lower() != ".zip" and not zipfile.is_zipfile(file):
        return [Source(path, str(file), size, lambda: file.open("rb"))]
    try:
        # Without this, names in a zip that does not say it uses UTF-8 would not match its list of rooms.
        archive = zips.enter_context(zipfile.ZipFile(file, metadata_encoding="utf-8"))
    except UnicodeError:
        raise ReplayError(f"{file}: its file names are not UTF-8; unpack it and give the folder") from None
    except (*UNREADABLE, NotImplementedError) as error:
        raise ReplayError(f"{file}: {why_unreadable(error)}") from None
    named = ((entry.filename.replace("\\", "/").lstrip("/"), entry) for entry in archive.infolist())
    entries = [(name, entry) for name, entry in named if _is_wanted(name.rpartition("/")[2])]
    if problem := _refusal([entry for _, entry in entries], size):
        raise ReplayError(f"{file}: {problem}; if you trust it, unpack it and give the folder")
    return [
        Source(path / name, f"{file}/{name}", entry.file_size, partial(archive.open, entry))
        for name, entry in entries
    ]


def _refusal(entries: list[zipfile.ZipInfo], packed: int) -> str | None:
    # zipfile reads no further than the size that an entry declares.
    unpacked = sum(entry.file_size for entry in entries)
    if len(entries) > MAX_ZIP_FILES:
        return f"it holds over {MAX_ZIP_FILES:,} JSON files"
    if unpacked > MAX_ZIP_BYTES:
        return f"it unpacks to over {MAX_ZIP_BYTES >> 30} GiB of JSON"
    if unpacked > max(_RATIO_FROM_BYTES, MAX_ZIP_RATIO * packed):
        return f"it unpacks to over {MAX_ZIP_RATIO} times its size"
    if any(entry.flag_bits & 1 for entry in entries):
        return "it has a password"
    # The other methods unpack a block whole, however large it turns out.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        return "it is packed by another method than deflate"
    return None
