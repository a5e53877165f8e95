"""Turns config files into one tree that remembers which file gave each key."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopfuse.core.config.plain_json import as_plain_json
from loopfuse.core.config.problems import ConfigError, KeyPath, located

MAX_FILE_BYTES = 2 * 1024 * 1024
MAX_NESTING = 32
MAX_INCLUDE_DEPTH = 10
MAX_INCLUDES = 256
_MAX_NUMBER_BITS = 2048

_TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep; flatten it"


class Table(dict[str, Any]):
    """One object of the config."""

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, Path | None] = {}

    def merge(self, later: Table) -> None:
        """Objects merge key by key; any other value of `later` replaces ours."""
        for key, value in later.items():
            if isinstance(self.get(key), Table) and isinstance(value, Table):
                self[key].merge(value)
            else:
                self[key] = value
                self.files[key] = later.files[key]


@dataclass(frozen=True, slots=True)
class Document:
    root: Table
    files: tuple[Path, ...]  # the file that was asked for comes first
    warnings: tuple[str, ...] = ()

    def file_of(self, path: KeyPath) -> Path | None:
        """The file that holds this key, or else its nearest ancestor."""
        file = self.files[0] if self.files else None
        node: Any = self.root
        for key in path:
            if not isinstance(node, Table) or isinstance(key, int) or key not in node:
                break
            file, node = node.files[key], node[key]
        return file


def read_document(path: str | os.PathLike[str], read: Callable[[Path], str] | None = None) -> Document:
    """A file and those it includes. `read` takes the place of `read_text`."""
    file = absolute(Path(), path)
    builder = _Builder(file.parent, read or read_text)
    return builder.finish(builder.load(file, (), ()), file)


def parse_table(text: str, origin: Path) -> Table:
    """An object that stands alone, and so may include nothing."""
    builder = _Builder(None, lambda _: text)
    return builder.finish(builder.load(origin, (), ()), origin).root


def mapping_document(mapping: Mapping[str, Any]) -> Document:
    builder = _Builder(None, read_text)
    return builder.finish(builder.build(mapping, (), ()), None)


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) <= MAX_FILE_BYTES:
            return data.decode(json.detect_encoding(data))
        reason = f"is larger than {MAX_FILE_BYTES // 2**20} MB; split it with $include"
    except OSError as error:
        reason = f"cannot be read ({error.strerror}); check the path and its permissions"
    except UnicodeDecodeError:
        reason = "is not UTF-8 text; save it as UTF-8"
    # Raised out here because a decoding error carries the file's bytes.
    raise ConfigError(located(file, (), reason))


def absolute(folder: Path, path: str | os.PathLike[str]) -> Path:
    # Links are left unresolved, so that a watcher sees one being swapped.
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


@dataclass(frozen=True, slots=True)
class _Pairs:
    """An object as parsed, with any repeated keys still in it."""

    pairs: Iterable[tuple[str, Any]]

    def items(self) -> Iterable[tuple[str, Any]]:
        return self.pairs


def _parse(text: str, file: Path) -> Any:
    # The standard parser is hundreds of times faster. json5 reads what it refuses, and places mistakes.
    with suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=_Pairs)
    with suppress(ValueError, RecursionError):
        return json.loads(as_plain_json(text), object_pairs_hook=_Pairs)
    import json5

    try:
        value, error, offset = json5.parse(text, object_pairs_hook=_Pairs)
        if error is None:
            return value
        reason = _syntax_error(text, offset)
    except RecursionError:
        reason = _TOO_DEEP
    raise ConfigError(located(file, (), reason))


def _syntax_error(text: str, offset: int) -> str:
    """Place and likely cause. The line is not quoted, since it may hold a secret."""
    before, rest = text[:offset], text[offset:]
    lines = re.split(r"\r\n?|\n", before)
    # The parser may stop one character into the word that it cannot read.
    word = re.split(r"[\s{,]", lines[-1])[-1] + re.split(r"[\s{,]", rest, maxsplit=1)[0]
    if not text.strip():
        return "is empty; write {} for the built-in settings"
    if not rest.strip():
        fix = "the file ends too early; close every brace, bracket, quote and comment"
    elif re.search("[“”‘’]", word):
        fix = "replace the curly quotes with straight ones"
    elif re.fullmatch(r"[^\"']+:", word) and not word[:-1].lstrip("$").isidentifier():
        fix = 'put the key in quotes, as in "123": {}'
    elif word.startswith("#"):
        fix = "start a comment with //"
    elif "{" not in before or rest.startswith("```"):
        fix = "remove what stands outside the outer braces, or add them if they are missing"
    elif rest[0] in "\r\n":
        fix = "close the quote on this line"
    else:
        fix = "look for a missing comma, colon or quote here or just before"
    return f"line {len(lines)}, column {len(lines[-1]) + 1} is not valid JSON5: {fix}"


class _Builder:
    """`chain` is the files being read, outermost first. It is empty for a plain mapping."""

    def __init__(self, folder: Path | None, read: Callable[[Path], str]) -> None:
        self._folder = folder
        self._read = read
        self._parsed: dict[Path, Any] = {}
        self._includes = 0
        self._errors: list[str] = []

    def finish(self, root: Any, file: Path | None) -> Document:
        if not isinstance(root, Table):
            self._errors.append(located(file, (), "the config must be an object, such as { channels: {} }"))
        if self._errors:
            raise ConfigError("\n".join(dict.fromkeys(self._errors)))
        return Document(root, tuple(self._parsed))

    def load(self, file: Path, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        if file not in self._parsed:
            self._parsed[file] = _parse(self._read(file), file)
        return self.build(self._parsed[file], path, (*chain, file))

    def build(self, value: Any, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        file = chain[-1] if chain else None
        if len(path) > MAX_NESTING:
            raise ConfigError(located(file, path[:3], _TOO_DEEP))
        if isinstance(value, list | tuple | set | frozenset):
            return [self.build(item, (*path, index), chain) for index, item in enumerate(value)]
        # JSON5's hexadecimal gets past the limit on digits that Python applies when it writes a number out.
        if isinstance(value, int) and value.bit_length() > _MAX_NUMBER_BITS:
            self._errors.append(located(file, path, "has too many digits; put it in quotes"))
        if not isinstance(value, _Pairs | Mapping):
            return value
        table = Table()
        for written, item in value.items():
            key = str(written)
            if key.startswith(("_", "//")) and not isinstance(item, _Pairs | Mapping):
                continue  # a note, in a file that another program keeps as plain JSON
            if key in table:
                self._errors.append(located(file, (*path, key), "is given twice; merge the two into one"))
            table[key] = self.build(item, (*path, key), chain)
            table.files[key] = file
        return self._with_includes(table, path, chain) if "$include" in table else table

    def _with_includes(self, own: Table, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        names = own.pop("$include")
        if isinstance(names, str) and not own:
            return self._include(names, path, chain)
        merged = Table()
        for name in names if isinstance(names, list) else [names]:
            included = self._include(name, path, chain)
            if isinstance(included, Table):
                merged.merge(included)
            else:
                self._refuse(path, chain, f"{name!r} must hold an object to be merged with other keys")
        merged.merge(own)
        return merged

    def _include(self, name: object, path: KeyPath, chain: tuple[Path, ...]) -> Any:
        if self._folder is None:
            if chain:
                return self._refuse(path, chain, "works only in the config file itself; write the keys out")
            return self._refuse(path, chain, "works only in a file; use load_config(path)")
        if not isinstance(name, str) or not name.isprintable():
            return self._refuse(path, chain, "must be a path or a list of paths")
        file = absolute(chain[-1].parent, name)
        self._includes += 1
        if not file.is_relative_to(self._folder):
            reason = f"{file} is outside {self._folder}; keep the files in one folder, or link it there"
        elif file in chain:
            reason = f"{file} includes itself; remove one $include"
        elif len(chain) > MAX_INCLUDE_DEPTH:
            reason = f"includes go more than {MAX_INCLUDE_DEPTH} files deep; merge some files"
        elif self._includes > MAX_INCLUDES:
            reason = f"there are more than {MAX_INCLUDES} includes; merge some files"
        else:
            try:
                return self.load(file, path, chain)
            except ConfigError as error:
                reason = str(error)
        return self._refuse(path, chain, reason)

    def _refuse(self, path: KeyPath, chain: tuple[Path, ...], reason: str) -> Table:
        self._errors.append(located(chain[-1] if chain else None, (*path, "$include"), reason))
        return Table()
